"""The schema: `caffe_pb2` holds the messages of proto/caffe.proto."""
