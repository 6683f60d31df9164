# Neither has a Service. The worker blocks on a queue in Redis, and the CronJob adds to it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker}}
    spec:
      securityContext: {runAsUser: 65534}
      containers:
        - name: worker
          image: redis:7
          command:
            - sh
            - -c
            - |
              trap exit TERM
              while :; do
                redis-cli -h redis blpop jobs 0 &
                if wait $!; then redis-cli -h redis incr done; else sleep 1; fi
              done
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: report
spec:
  schedule: "* * * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          securityContext: {runAsUser: 65534}
          containers:
            - name: report
              image: redis:7
              command: [redis-cli, -h, redis, rpush, jobs, report]
