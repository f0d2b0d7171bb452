"""Kubernetes manifests for kustomize, generated from the Helm chart."""
