"""The world's side of the network, without any I/O: admission, inputs, audiences and gateways."""
