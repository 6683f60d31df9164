# A Prometheus that scrapes itself, and the pods of any headless Service called `scraped` in two namespaces.
apiVersion: v1
kind: Namespace
metadata: {name: monitoring}
---
apiVersion: v1
kind: Namespace
metadata: {name: platform}
---
apiVersion: v1
kind: Service
metadata: {name: scraped, namespace: platform}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: elasti}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: prometheus, namespace: monitoring}
data:
  prometheus.yml: |
    global: {scrape_interval: 1s}
    scrape_configs:
      - job_name: prometheus
        static_configs: [{targets: ["localhost:9090"], labels: {container: prometheus, namespace: monitoring}}]
      - job_name: elasti
        dns_sd_configs: [{names: [scraped.platform.svc.cluster.local], type: A, port: 8013, refresh_interval: 2s}]
      - job_name: followed
        dns_sd_configs: [{names: [scraped.follower.svc.cluster.local], type: A, port: 8080, refresh_interval: 2s}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: prometheus, namespace: monitoring}
spec:
  selector: {matchLabels: {app: prometheus}}
  template:
    metadata:
      labels: {app: prometheus}
    spec:
      containers:
        - name: prometheus
          image: local/prometheus:test
          args: [--config.file=/config/prometheus.yml, --storage.tsdb.path=/tmp/data]
          readinessProbe: {httpGet: {path: /-/ready, port: 9090}, periodSeconds: 1, timeoutSeconds: 5}
          resources: {requests: {cpu: 50m}}
          volumeMounts: [{name: config, mountPath: /config}]
      volumes: [{name: config, configMap: {name: prometheus}}]
---
apiVersion: v1
kind: Service
metadata: {name: prometheus, namespace: monitoring}
spec:
  selector: {app: prometheus}
  ports: [{port: 9090}]
