"""Runs jobs on a Kubernetes cluster, as Jobs or through Kubeflow."""
