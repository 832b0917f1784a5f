"""Record sources, transforms and prefetching.

Images are arrays of shape (channels, height, width) in Caffe's BGR order, whatever their order in memory.
"""
