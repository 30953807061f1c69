apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {app.kubernetes.io/name: readroom}}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {service: web}}
  template:
    metadata: {labels: {service: web}}
    spec:
      containers:
        - name: readroom
          command: [readroom, run, web]
          volumeMounts: [{name: certificate, mountPath: /home/readroom/readroom-data}]
      volumes: [{name: certificate, persistentVolumeClaim: {claimName: web-certificate}}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: web-certificate}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 16Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {service: web}
  ports: [{name: https, port: 8080}]
---
apiVersion: v1
kind: Service
metadata: {name: dicom}
spec:
  type: NodePort
  externalTrafficPolicy: Local  # keeps each sender's address, which the allow-list checks
  selector: {service: ingestion}
  ports: [{name: dicom, port: 11112, nodePort: 31112}]
