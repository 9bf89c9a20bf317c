"""The tables and figures of the RS&V paper (Wang, Xiong and He, UAI 2022)."""
