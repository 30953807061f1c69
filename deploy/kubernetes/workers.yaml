# A Deployment per stage, scaled on its own queue. One replica always stays: an urgent case must not wait for a start.
apiVersion: apps/v1
kind: Deployment
metadata: {name: ingestion, labels: {app.kubernetes.io/name: readroom}}
spec:
  selector: {matchLabels: {service: ingestion}}
  template:
    metadata: {labels: {service: ingestion}}
    spec:
      containers: [{name: readroom, command: [readroom, run, ingestion]}]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: ingestion}
spec:
  scaleTargetRef: {name: ingestion}
  pollingInterval: 5
  minReplicaCount: 1
  maxReplicaCount: 3
  triggers:
    - type: redis
      metadata: {address: "redis.readroom.svc:6379", listName: ingestion, listLength: "50"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: preprocessing, labels: {app.kubernetes.io/name: readroom}}
spec:
  selector: {matchLabels: {service: preprocessing}}
  template:
    metadata: {labels: {service: preprocessing}}
    spec:
      containers: [{name: readroom, command: [readroom, run, preprocessing]}]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: preprocessing}
spec:
  scaleTargetRef: {name: preprocessing}
  pollingInterval: 5
  minReplicaCount: 1
  maxReplicaCount: 3
  triggers:
    - type: redis
      metadata: {address: "redis.readroom.svc:6379", listName: preprocessing, listLength: "4"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: segmentation, labels: {app.kubernetes.io/name: readroom}}
spec:
  selector: {matchLabels: {service: segmentation}}
  template:
    metadata: {labels: {service: segmentation}}
    spec:
      containers: [{name: readroom, command: [readroom, run, segmentation]}]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: segmentation}
spec:
  scaleTargetRef: {name: segmentation}
  pollingInterval: 5
  minReplicaCount: 1
  maxReplicaCount: 8
  triggers:
    - type: redis
      metadata: {address: "redis.readroom.svc:6379", listName: segmentation, listLength: "4"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: clustering, labels: {app.kubernetes.io/name: readroom}}
spec:
  selector: {matchLabels: {service: clustering}}
  template:
    metadata: {labels: {service: clustering}}
    spec:
      containers: [{name: readroom, command: [readroom, run, clustering]}]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: clustering}
spec:
  scaleTargetRef: {name: clustering}
  pollingInterval: 5
  minReplicaCount: 1
  maxReplicaCount: 3
  triggers:
    - type: redis
      metadata: {address: "redis.readroom.svc:6379", listName: clustering, listLength: "4"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: classification, labels: {app.kubernetes.io/name: readroom}}
spec:
  selector: {matchLabels: {service: classification}}
  template:
    metadata: {labels: {service: classification}}
    spec:
      containers: [{name: readroom, command: [readroom, run, classification]}]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: classification}
spec:
  scaleTargetRef: {name: classification}
  pollingInterval: 5
  minReplicaCount: 1
  maxReplicaCount: 3
  triggers:
    - type: redis
      metadata: {address: "redis.readroom.svc:6379", listName: classification, listLength: "4"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: reporting, labels: {app.kubernetes.io/name: readroom}}
spec:
  selector: {matchLabels: {service: reporting}}
  template:
    metadata: {labels: {service: reporting}}
    spec:
      containers: [{name: readroom, command: [readroom, run, reporting]}]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: reporting}
spec:
  scaleTargetRef: {name: reporting}
  pollingInterval: 5
  minReplicaCount: 1
  maxReplicaCount: 3
  triggers:
    - type: redis
      metadata: {address: "redis.readroom.svc:6379", listName: reporting, listLength: "4"}
