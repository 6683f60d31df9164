# A web server that runs from zero to three replicas, as its latency asks. Each pod answers 20 requests a second and
# queues the rest, so a few callers can slow it. It needs the Helm values templates.enabled and agent.enabled.
apiVersion: elasti.truefoundry.com/v1alpha1
kind: ElastiService
metadata:
  name: web
spec:
  service: web
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  triggers: [{type: connections}]
  autoscaler:
    type: latency
    latency: {path: /, port: http, scaleUpAbove: 300ms, scaleDownBelow: 150ms, maxReplicas: 3}
  template:
    spec:
      securityContext: {runAsUser: 101}
      containers:
        - name: nginx
          image: nginx:1
          ports: [{name: http, containerPort: 8080}]
          resources: {requests: {cpu: 50m}}
          command: [sh, -ec, 'echo "$CONFIG" > /tmp/nginx.conf; exec nginx -e stderr -c /tmp/nginx.conf']
          env:
            - name: CONFIG
              value: |
                daemon off; pid /tmp/pid; events {}
                http {
                  access_log off; client_body_temp_path /tmp; proxy_temp_path /tmp;
                  fastcgi_temp_path /tmp; uwsgi_temp_path /tmp; scgi_temp_path /tmp;
                  limit_req_zone $server_port zone=queue:1m rate=20r/s;
                  limit_req_log_level info;
                  server { listen 8080; location / { limit_req zone=queue burst=400; empty_gif; } }
                }
