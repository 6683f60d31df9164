# A whole application that sleeps, and wakes on one page view:
#   kubectl create namespace shop
#   kubectl apply -n shop -k examples/application
#   kubectl label namespace shop elasti.truefoundry.com/sleep-after=5m
# Its databases ask for no password, so keep it to a cluster of your own.
resources:
  - web.yaml
  - api.yaml
  - postgres.yaml
  - redis.yaml
  - jobs.yaml
configMapGenerator:
  - {name: api, files: [api.py]}
  - {name: web, files: [nginx.conf]}
