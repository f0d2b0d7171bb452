# Three processors that share PostgreSQL, behind Collectors that route by trace id. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - ring.yaml
  - collector.yaml
  - postgres.yaml
patches:
  - path: processor.yaml
