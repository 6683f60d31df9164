apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: web
spec:
  rules:
    - host: shop.example
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      securityContext: {runAsUser: 65534}
      containers:
        - name: web
          image: nginx:1
          command: [nginx, -e, stderr, -c, /app/nginx.conf]
          resources: {requests: {cpu: 10m, memory: 16Mi}}
          readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 2}
          lifecycle: {preStop: {sleep: {seconds: 3}}}
          volumeMounts: [{name: files, mountPath: /app}]
      volumes: [{name: files, configMap: {name: web}}]
