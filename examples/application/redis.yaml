apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  selector: {app: redis}
  ports:
    - {name: tcp-redis, port: 6379}
---
apiVersion: v1
kind: Service
metadata:
  name: redis-headless
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: redis}
  ports:
    - {name: tcp-redis, port: 6379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis-headless
  selector: {matchLabels: {app: redis}}
  template:
    metadata: {labels: {app: redis}}
    spec:
      securityContext: {runAsUser: 999, fsGroup: 999, fsGroupChangePolicy: OnRootMismatch}
      terminationGracePeriodSeconds: 60
      containers:
        - name: redis
          image: redis:7
          command: [redis-server, --dir, /data, --appendonly, "yes", --protected-mode, "no"]
          ports: [{containerPort: 6379}]
          resources: {requests: {cpu: 20m, memory: 32Mi}}
          readinessProbe: {exec: {command: [redis-cli, ping]}, periodSeconds: 10, timeoutSeconds: 5}
          # A caller of the headless Service may keep the pod's address for this long.
          lifecycle: {preStop: {sleep: {seconds: 30}}}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
