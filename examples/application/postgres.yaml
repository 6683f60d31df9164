apiVersion: v1
kind: Service
metadata:
  name: postgres
spec:
  selector: {app: postgres}
  ports:
    - {name: tcp-postgres, port: 5432}
---
apiVersion: v1
kind: Service
metadata:
  name: postgres-headless
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: postgres}
  ports:
    - {name: tcp-postgres, port: 5432}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
spec:
  serviceName: postgres-headless
  selector: {matchLabels: {app: postgres}}
  template:
    metadata: {labels: {app: postgres}}
    spec:
      securityContext: {runAsUser: 999, fsGroup: 999, fsGroupChangePolicy: OnRootMismatch}
      terminationGracePeriodSeconds: 60
      containers:
        - name: postgres
          image: postgres:15
          command:
            - sh
            - -ec
            - |
              if [ ! -d /data/cluster ]; then
                initdb --auth=trust --username=postgres /data/cluster
                echo 'host all all all trust' >> /data/cluster/pg_hba.conf
              fi
              exec postgres -D /data/cluster -c listen_addresses='*' -c unix_socket_directories=/tmp
          ports: [{containerPort: 5432}]
          resources: {requests: {cpu: 50m, memory: 128Mi}}
          readinessProbe: {exec: {command: [pg_isready, --host=127.0.0.1]}, periodSeconds: 10, timeoutSeconds: 5}
          # A caller of the headless Service may keep the pod's address for this long.
          lifecycle: {preStop: {sleep: {seconds: 30}}}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
