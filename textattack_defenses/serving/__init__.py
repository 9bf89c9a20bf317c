"""A fitted defense behind HTTP. It needs the `serve` extra, except for `config`."""
