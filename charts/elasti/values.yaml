# The keys are KubeElasti's wherever it has the setting.

global:
  # The one image, for every component. The tag defaults to the chart's appVersion.
  image:
    registry: ""
    repository: elasti
    tag: ""
  imagePullSecrets: []
  nameOverride: ""
  fullnameOverride: ""
  # The namespaces to serve, each with a Role. Empty means all, with ClusterRoles.
  allowedNamespaces: []
  # The groups of users who may read the two ConfigMaps by which `elasti init` knows this installation.
  # Empty means system:authenticated, or nobody on GKE, where that is anyone who has a Google account.
  settingsReaders: []
  # Adds ServiceMonitors and alert rules, which need the Prometheus Operator's CRDs, and the dashboard.
  enableMonitoring: false
  # The Secret with the keys operatorSentryDsn, resolverSentryDsn and agentSentryDsn.
  secretName: elasti-secret
  # error, warn, info, debug, or a tracing filter.
  logLevel: info
  # Makes the resolvers dial a private twin of each Service, not its pods, for meshes that demand a Service address.
  privateServices: false
  # Adds an admission policy that refuses to let others redirect or delete our EndpointSlices.
  # Empty means: on, unless allowedNamespaces is set or Kubernetes is older than 1.30.
  protectSlices: ""
  # Adds one that refuses to delete Elasti's own namespace before an uninstall. Empty means the same.
  protectNamespace: ""
  labels: {}
  annotations: {}
  podLabels: {}
  podAnnotations: {}
  serviceLabels: {}
  serviceAnnotations: {}
  deploymentLabels: {}
  deploymentAnnotations: {}
  serviceAccount: {labels: {}, annotations: {}}
  # A component's own contexts are laid over these. `enabled: false` leaves one out.
  # The user is left to the image, since OpenShift refuses a fixed one.
  podSecurityContext:
    enabled: true
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  containerSecurityContext:
    enabled: true
    readOnlyRootFilesystem: true
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}

# Each is on if global.enableMonitoring is, unless it is set here.
dashboard:
  # A ConfigMap that Grafana's sidecar finds by these labels.
  enabled: ""
  labels: {grafana_dashboard: "1"}
alerts:
  # A PrometheusRule. Unless this is set, it is left out where the cluster has only the ServiceMonitor kind.
  enabled: ""
  labels: {}

crds:
  # Turn it off in a second installation. Uninstalling never removes the CRDs.
  install: true

hooks:
  # Before an upgrade from KubeElasti, stops its operator.
  takeover: true
  # Before an uninstall, wakes every workload.
  release: true
  # Before an upgrade or rollback, wakes the workloads that it would strand: those in a namespace that it drops from
  # allowedNamespaces, and those of a kind that it drops from cronJobs, sleepRecipes or extraScaleTargets.
  releaseDropped: true

flowSchema:
  # Keeps the API server from queueing Lease renewals and wakes behind other service accounts' work.
  enabled: false
  priorityLevel: workload-high

networkPolicy:
  # Closes the admin ports to all but Elasti itself and adminPeers.
  enabled: false
  # Makes each resolver port admit just whom the workload's own NetworkPolicies admit. Empty means: on, from when a managed
  # workload has such a policy. With true, a new installation closes those ports from the start. With false, they admit anyone.
  mirror: ""
  # NetworkPolicy peers that may then reach /metrics and /informer/incoming-request, such as your Prometheus.
  adminPeers: []

# What each namespace can count on while others use all that they may. Until then, any namespace may use more.
shares:
  # Resolver ports.
  ports: 100
  # ElastiServices that are managed.
  objects: 50
  # Callers held by each resolver, with 8 KiB of its memory for each. At most a 32nd of what it can hold.
  heldCallers: 128
  # Calls in flight to the API server, in each of the operator's lanes.
  apiWrites: 2

groups:
  # The spec of the ElastiGroup that a namespace's sleep-after label stands for, such as {wake: {waitingPage: true}}.
  # Without the agent, it has to name a trigger, as in {triggers: [{type: traffic}]}, or those groups only doze.
  # The label sets its cooldownPeriod. Tenants can read it, so keep credentials out.
  defaults: {}

record:
  # Keeps daily totals of what each namespace has reserved and saved, for `elasti report` and `elasti savings`. They are in
  # ConfigMaps of Elasti's own namespace, for 400 days, with a copy named elasti-record in each namespace.
  enabled: true

templates:
  # Whether an ElastiService may have spec.template. The operator then has the right to create Deployments, and a
  # cluster-wide admission policy keeps templates to those who have that right too. It needs Kubernetes 1.30.
  # Reading that policy takes a ClusterRole, even with allowedNamespaces.
  enabled: false

cronJobs:
  # Whether an ElastiService may suspend a CronJob. The operator then has the right to patch them.
  enabled: true

# How to put to sleep a kind whose own operator would undo our scaling. Add your own under any name.
sleepRecipes:
  cloudnativepg:
    enabled: false
    apiVersion: postgresql.cnpg.io/v1
    kind: Cluster
    resource: clusters
    # The labels of one object's pods. $name stands for its name.
    podLabels: {cnpg.io/cluster: $name, cnpg.io/podRole: instance}
    # Merge patches, of spec, metadata.annotations and metadata.labels. Without wake, a wake puts back what sleep replaced.
    sleep: {metadata: {annotations: {cnpg.io/hibernation: "on"}}}
    wake: {metadata: {annotations: {cnpg.io/hibernation: "off"}}}

# The node agent, which the connections trigger needs. It runs as root with CAP_SYS_ADMIN, so the release's namespace
# must allow the Pod Security level "privileged". docs/operating/security.md says what that means.
agent:
  enabled: false
  # Where the container runtime mounts pods' network namespaces. cri-dockerd uses /var/run/docker/netns.
  netnsPath: /var/run/netns
  image: {}
  imagePullPolicy: IfNotPresent
  # The limit is for a flood of connections.
  resources:
    requests: {cpu: 10m, memory: 24Mi}
    limits: {memory: 128Mi}
  podSecurityContext: {}
  containerSecurityContext: {}
  sentry: {enabled: false, environment: ""}
  service: {port: 8013, labels: {}, annotations: {}}
  serviceAccount: {labels: {}, annotations: {}}
  serviceMonitor: {labels: {}, annotations: {}}
  podLabels: {}
  podAnnotations: {}
  # A workload that has a pod on a node with no agent stays awake.
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{operator: Exists}]
  affinity: {}
  priorityClassName: ""

elastiController:
  replicas: 2
  # Other kinds with a scale subresource to allow, each as {apiGroup: example.com, resource: widgets}.
  extraScaleTargets: []
  trafficTrigger:
    # Lets the operator read nodes and their stats. It takes a ClusterRole, even with allowedNamespaces.
    # Empty means: on, unless allowedNamespaces is set.
    enabled: ""
    # Whether kubelets' certificates are checked against the cluster's CA. Some clusters self-sign them.
    verifyKubelet: true
  manager:
    args: [--leader-elect, --health-probe-bind-address=:8081, --metrics-bind-address=0]
    # Overrides for global.image.
    image: {}
    imagePullPolicy: IfNotPresent
    # The memory limit also sets how many ElastiServices are managed.
    resources:
      requests: {cpu: 100m, memory: 48Mi}
      limits: {memory: 96Mi}
    podSecurityContext: {}
    containerSecurityContext: {}
    sentry: {enabled: false, environment: ""}
    env:
      # The pause between two readings of a trigger.
      pollingInterval: 30s
      # How long the resolvers are published before a scale-down, and after a wake. It must exceed the lag of your slowest proxy.
      settleTime: 5s
      # How long a connection through a resolver may carry nothing and still keep its workload awake.
      # A connections trigger has maxIdle in its place.
      quietConnectionTime: 15m
      # Three sleeps in a row that a caller ends sooner than this are a wake loop, and the next is put off. 0 means never.
      shortestSleep: 30s
      # How long a resolver port that has been given up stays unused. It must far exceed the lag of any proxy.
      portRestTime: 10m
      # How often everything is checked for drift.
      resyncInterval: 5m
      # Whether our endpoints refer to the resolver pods. AWS's load balancer controller needs it on, Istio ambient off.
      sliceTargetRef: true
      # The Prometheus for triggers that name none.
      prometheusTriggerServerAddress: ""
      # The only other servers that triggers may name, as host, host:port or https://host.
      # If it is empty, they may name those that no NetworkPolicy could keep their namespace's pods from.
      prometheusTriggerAllowedServerAddresses: ""
      # The Authorization header for those servers: its value, or a Secret that holds it.
      prometheusTriggerAuthorizationHeader: ""
      prometheusTriggerAuthorizationSecret: {name: "", key: authorization}
      # A Secret with PEM certificates to trust beside the public roots.
      prometheusTriggerCaSecret: {name: "", key: ca.crt}
  service: {port: 8013, type: ClusterIP, labels: {}, annotations: {}}
  metricsService: {port: 8080, type: ClusterIP, labels: {}, annotations: {}}
  serviceAccount: {labels: {}, annotations: {}}
  serviceMonitor: {labels: {}, annotations: {}}
  podDisruptionBudget: {enabled: true}
  commonLabels: {}
  commonAnnotations: {}
  podLabels: {}
  podAnnotations: {}
  deploymentLabels: {}
  deploymentAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

elastiResolver:
  replicas: 2
  # Runs one on every node, in place of `replicas`, so that Services with a Local traffic policy may sleep.
  # Unless tolerations are given, it tolerates every taint.
  daemonSet: {enabled: false}
  # One of these stands in for each port of each managed Service. The kubelet's 10250 and Istio's 15000-15100 are skipped.
  portRange: {first: 10000, last: 32767}
  # The port of the kubelet's probes. Choose one that no workload uses: ingress-nginx may try those on the resolvers.
  healthPort: 8014
  proxy:
    image: {}
    imagePullPolicy: IfNotPresent
    # The memory limit also sets how many callers are admitted.
    resources:
      requests: {cpu: 100m, memory: 40Mi}
      limits: {memory: 80Mi}
    podSecurityContext: {}
    containerSecurityContext: {}
    sentry: {enabled: false, environment: ""}
    env:
      # The seconds for which a caller is held, unless spec.wake.timeout says otherwise.
      reqTimeout: 600
      # Their sum is the most callers that one resolver holds.
      queueSize: 50000
      maxQueueConcurrency: 100
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 4, targetCPUUtilizationPercentage: 70}
  service: {port: 8013, type: ClusterIP, labels: {}, annotations: {}}
  serviceAccount: {labels: {}, annotations: {}}
  serviceMonitor: {labels: {}, annotations: {}}
  podDisruptionBudget: {enabled: true}
  commonLabels: {}
  commonAnnotations: {}
  podLabels: {}
  podAnnotations: {}
  deploymentLabels: {}
  deploymentAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
