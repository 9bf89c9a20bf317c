"""Execution of example tasks on a pool of workers."""
