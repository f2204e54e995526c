# Every role, and an executor for the same cluster. docs/kubernetes.md says what to set first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [rbac.yaml, settings.yaml, roles.yaml, executor.yaml]
images:
  - name: armada-py
    newName: armada-py # Where you have pushed the image of docker/Dockerfile.
