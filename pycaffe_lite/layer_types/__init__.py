"""The built-in layers, one module a family. `base.Layer` says how to write one."""
