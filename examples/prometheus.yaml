# Replaces the ElastiService of web.yaml. It sleeps when Traefik has sent it no requests, and only at night in Oslo.
apiVersion: elasti.truefoundry.com/v1alpha1
kind: ElastiService
metadata:
  name: web
spec:
  service: web
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  cooldownPeriod: 5m
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        # Before the first request there is no series, and without `or vector(0)` that would be unknown, not idle.
        query: sum(rate(traefik_service_requests_total{service=~".*-web-80@kubernetes"}[2m])) or vector(0)
        threshold: "0.001"
  enabledPeriod: {schedule: "0 19 * * *", duration: 12h, timeZone: Europe/Oslo}
  # A load balancer's health check is answered without a wake. The Ingress below keeps it out of the query.
  probeResponse:
    - method: GET
      path: {type: Exact, value: /healthz}
      response: {status: 200, body: ok}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: web
spec:
  rules:
    - http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
          # The same port, by its name. Traefik counts this as web-http, and the requests above as web-80.
          - {path: /healthz, pathType: Exact, backend: {service: {name: web, port: {name: http}}}}
