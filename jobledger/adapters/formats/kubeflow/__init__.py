"""Kubeflow's TFJob and PyTorchJob manifests."""
