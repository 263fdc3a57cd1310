"""Networks, each written once in PyTorch as a graph of stages."""
