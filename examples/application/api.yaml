apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  selector: {app: api}
  ports:
    - {name: http, port: 80, targetPort: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      securityContext: {runAsUser: 65534}
      containers:
        - name: api
          image: python:3-slim
          command: [python3, -u, /app/api.py]
          resources: {requests: {cpu: 20m, memory: 32Mi}}
          readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 2}
          lifecycle: {preStop: {sleep: {seconds: 3}}}
          volumeMounts: [{name: files, mountPath: /app}]
      volumes: [{name: files, configMap: {name: api}}]
