apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: readroom
resources: [workers.yaml, front-doors.yaml, redis.yaml]
patches:
  - path: pod.yaml
    target: {kind: Deployment, labelSelector: app.kubernetes.io/name=readroom}
configMapGenerator:
  - {name: settings, files: [readroom.toml]}
images:
  - {name: readroom, newName: registry.example/readroom, newTag: 0.1.0}
