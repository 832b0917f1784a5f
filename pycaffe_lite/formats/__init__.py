"""Caffe's own files, one module a format, and what every reader and writer shares."""
