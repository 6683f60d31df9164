# In place of the label: an ElastiService for each workload, written by hand.
# Only the entrance judges whether the application is in use. The rest follow it.
apiVersion: elasti.truefoundry.com/v1alpha1
kind: ElastiService
metadata:
  name: web
spec:
  service: web
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  triggers: [{type: traffic}]
  cooldownPeriod: 5m
  needs: [{name: api}, {name: worker}, {name: report}]
---
apiVersion: elasti.truefoundry.com/v1alpha1
kind: ElastiService
metadata:
  name: api
spec:
  service: api
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: api}
  triggers: [{type: dependents}]
  needs: [{name: postgres}, {name: redis}]
---
apiVersion: elasti.truefoundry.com/v1alpha1
kind: ElastiService
metadata:
  name: worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: worker}
  triggers: [{type: dependents}]
  needs: [{name: redis}]
---
apiVersion: elasti.truefoundry.com/v1alpha1
kind: ElastiService
metadata:
  name: report
spec:
  scaleTargetRef: {apiVersion: batch/v1, kind: CronJob, name: report}
  triggers: [{type: dependents}]
  needs: [{name: redis}]
---
apiVersion: elasti.truefoundry.com/v1alpha1
kind: ElastiService
metadata:
  name: postgres
spec:
  service: postgres
  otherServices: [postgres-headless]
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: postgres}
  triggers: [{type: dependents}]
  wake: {probe: postgres}
---
apiVersion: elasti.truefoundry.com/v1alpha1
kind: ElastiService
metadata:
  name: redis
spec:
  service: redis
  otherServices: [redis-headless]
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: redis}
  triggers: [{type: dependents}]
  wake: {probe: redis}
