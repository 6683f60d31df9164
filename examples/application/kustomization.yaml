# A whole application that sleeps, and wakes on one page view:
#   kubectl apply -k examples/application
# Its databases ask for no password, so keep it to a cluster of your own.
resources:
  - elasti.yaml
  - web.yaml
  - api.yaml
  - postgres.yaml
  - redis.yaml
  - jobs.yaml
configMapGenerator:
  - {name: api, files: [api.py]}
  - {name: web, files: [nginx.conf]}
