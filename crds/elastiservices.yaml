# Generated from crds/src; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: elastiservices.elasti.truefoundry.com
spec:
  group: elasti.truefoundry.com
  names:
    kind: ElastiService
    plural: elastiservices
    shortNames:
    - els
    singular: elastiservice
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.service
      name: Service
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.phaseSince
      name: Since
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Asleep")].reason
      name: Reason
      type: string
    - jsonPath: .spec.scaleTargetRef.name
      name: Target
      priority: 1
      type: string
    - jsonPath: .status.mode
      name: Mode
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Scales a workload to zero while it is idle, and wakes it on the next connection
          to its Service.
        properties:
          spec:
            description: Which Service and workload to manage, and when the workload may sleep.
            properties:
              autoscaler:
                description: The autoscaler that sizes the workload while it is awake.
                nullable: true
                properties:
                  latency:
                    description: The settings of the latency autoscaler.
                    nullable: true
                    properties:
                      maxReplicas:
                        description: The most replicas. The fewest is minTargetReplicas.
                        format: int32
                        minimum: 1.0
                        type: integer
                      path:
                        description: >-
                          The path to GET, once a second. It should queue with real requests. Defaults to
                          /.
                        maxLength: 1024
                        nullable: true
                        type: string
                      port:
                        description: The name or number of the Service port to probe. Defaults to its first.
                        nullable: true
                        x-kubernetes-int-or-string: true
                      scaleDownBelow:
                        description: The median below which one is removed, such as 50ms.
                        type: string
                      scaleUpAbove:
                        description: The median above which a replica is added, such as 300ms.
                        type: string
                    required:
                    - maxReplicas
                    - scaleDownBelow
                    - scaleUpAbove
                    type: object
                  name:
                    description: The name of the ScaledObject or HorizontalPodAutoscaler.
                    nullable: true
                    type: string
                  type:
                    description: >-
                      With keda, the ScaledObject is paused during sleep. An hpa stops by itself at
                      zero replicas. latency is built in.
                    enum:
                    - hpa
                    - keda
                    - latency
                    type: string
                required:
                - type
                type: object
                x-kubernetes-validations:
                - message: give name with the types hpa and keda, and latency with the type latency
                  rule: "self.type == 'latency' ? has(self.latency) : has(self.name)"
              awakeHours:
                description: |-
                  When the workload is kept awake, such as "Mon-Fri 08:00-19:00 Europe/Berlin". It is started in time to be ready by then.
                  At other times it sleeps when idle.
                items:
                  maxLength: 128
                  type: string
                maxItems: 16
                type: array
              cooldownPeriod:
                description: |-
                  How long every trigger must be idle before the workload sleeps: seconds, or a duration such as 15m, 2h or 1d.
                  The longest is 7d. Absent or 0 means 15m.
                maximum: 604800.0
                minimum: 0.0
                nullable: true
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: write seconds, or a duration of up to 7d with its unit, as in 900, 15m or 1h30m
                  rule: >-
                    type(self) == int || self.matches('^ *([0-9]+ *|([0-9]*[.]?[0-9]+
                    *(m|(?i:ms|s|(sec|second|min|minute|hr|hour|day|week)s?|h|d|w)) *)+)$')
              enabledPeriod:
                description: >-
                  When the workload may sleep. Outside this period it is kept awake. Absent means
                  always.
                nullable: true
                properties:
                  duration:
                    description: How long each period lasts, such as 8h or 1h30m. Defaults to 24h.
                    nullable: true
                    type: string
                  schedule:
                    description: "When each period starts: five cron fields, optionally after `CRON_TZ=<zone>`. Defaults to `0 0 * * *`."
                    nullable: true
                    type: string
                  timeZone:
                    description: The IANA time zone of the schedule, such as Europe/Oslo. Defaults to UTC.
                    maxLength: 64
                    nullable: true
                    type: string
                type: object
              minTargetReplicas:
                description: The replicas that a wake asks for, and the fewest while awake. Defaults to 1.
                format: int32
                minimum: 1.0
                nullable: true
                type: integer
              mode:
                description: |-
                  Enforce, the default, sleeps and wakes it. DryRun changes nothing, and reports what sleep would have saved.
                  Paused wakes it once, and then leaves it alone. Down keeps it at zero, and refuses its callers. The annotation
                  elasti.truefoundry.com/mode overrides this.
                enum:
                - Enforce
                - DryRun
                - Paused
                - Down
                - null
                nullable: true
                type: string
              needs:
                description: >-
                  The ElastiServices, in this namespace, that the workload depends on. They wake
                  with it, and sleep after it.
                items:
                  description: Another ElastiService that a workload depends on.
                  properties:
                    name:
                      description: Its name.
                      maxLength: 253
                      type: string
                    wait:
                      description: "Whether the workload starts only once that one is ready. Defaults to false: both start at once."
                      nullable: true
                      type: boolean
                  required:
                  - name
                  type: object
                maxItems: 64
                type: array
              otherServices:
                description: Further Services of the same workload, such as its headless one.
                items:
                  type: string
                maxItems: 16
                type: array
              probeResponse:
                description: >-
                  HTTP requests, such as health checks, to answer without waking the workload.
                  The first match wins.
                items:
                  description: A kind of request and the answer to it. Every condition must hold.
                  properties:
                    headers:
                      description: Headers that the request must have. Names ignore case.
                      items:
                        description: A condition on a header. Any one of its values may match.
                        properties:
                          name:
                            description: The header's name.
                            maxLength: 256
                            type: string
                          type:
                            description: How to compare. Defaults to Exact.
                            enum:
                            - Exact
                            - RegularExpression
                            - null
                            nullable: true
                            type: string
                          value:
                            description: The value or expression.
                            maxLength: 4096
                            type: string
                        required:
                        - name
                        - value
                        type: object
                      maxItems: 16
                      type: array
                    method:
                      description: The request's method. Absent means any.
                      enum:
                      - GET
                      - HEAD
                      - POST
                      - PUT
                      - DELETE
                      - CONNECT
                      - OPTIONS
                      - TRACE
                      - PATCH
                      type: string
                    path:
                      description: The request's decoded path. Absent means any.
                      nullable: true
                      properties:
                        type:
                          description: >-
                            How to compare. The default, PathPrefix, compares whole segments. A
                            RegularExpression is not anchored.
                          enum:
                          - Exact
                          - PathPrefix
                          - RegularExpression
                          - null
                          nullable: true
                          type: string
                        value:
                          description: The path, prefix or expression. Defaults to /.
                          maxLength: 1024
                          nullable: true
                          type: string
                      type: object
                    queryParams:
                      description: Query parameters that the request must have.
                      items:
                        description: A condition on a query parameter. Any one of its values may match.
                        properties:
                          name:
                            description: The parameter's name.
                            maxLength: 256
                            type: string
                          type:
                            description: How to compare. Defaults to Exact.
                            enum:
                            - Exact
                            - RegularExpression
                            - null
                            nullable: true
                            type: string
                          value:
                            description: The decoded value, or an expression.
                            maxLength: 1024
                            type: string
                        required:
                        - name
                        - value
                        type: object
                      maxItems: 16
                      type: array
                    response:
                      description: The answer.
                      properties:
                        body:
                          description: The body.
                          type: string
                        status:
                          description: The status code. Defaults to 200.
                          enum:
                          - 200
                          - 204
                          - 400
                          - 401
                          - 403
                          - 404
                          - 500
                          - 502
                          - 503
                          - 504
                          format: int32
                          type: integer
                      required:
                      - body
                      type: object
                  required:
                  - response
                  type: object
                maxItems: 32
                type: array
              scaleTargetRef:
                description: The workload to scale, in this namespace.
                properties:
                  apiVersion:
                    description: Its API version, such as apps/v1 or argoproj.io/v1alpha1.
                    type: string
                  kind:
                    description: |-
                      Deployment, StatefulSet, Rollout, CronJob, a kind that has a sleep recipe, or any kind with a scale subresource
                      that the Helm value `elastiController.extraScaleTargets` names. The plurals deployments and rollouts also work.
                    type: string
                  name:
                    description: Its name.
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
              service:
                description: |-
                  The Service, in this namespace, whose connections wake the workload. It is never edited, unless it is made from
                  the template. A worker or a CronJob has none.
                type: string
              sleep:
                description: What a sleep may cost.
                nullable: true
                properties:
                  depth:
                    description: >-
                      Zero, the default, stops its pods after cooldownPeriod. With Doze it keeps
                      them, and only dozes.
                    enum:
                    - Zero
                    - Doze
                    - null
                    nullable: true
                    type: string
                  discardData:
                    description: |-
                      True accepts that a sleep deletes the workload's volume claims, or empties a store that has no persistent
                      volume. False keeps such a workload up. If it is absent, a group keeps both kinds up, and an ElastiService that
                      you have written keeps up only the first.
                    nullable: true
                    type: boolean
                  dozeAfter:
                    description: |-
                      How long it must be quiet before its pods doze: they keep running, and give back their requests. Seconds, or a
                      duration from 5s to 7d. If it is absent, it dozes after cooldownPeriod, and only if it cannot sleep.
                    maximum: 604800.0
                    minimum: 0.0
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: write seconds, or a duration of up to 7d with its unit, as in 900, 15m or 1h30m
                      rule: >-
                        type(self) == int || self.matches('^ *([0-9]+ *|([0-9]*[.]?[0-9]+
                        *(m|(?i:ms|s|(sec|second|min|minute|hr|hour|day|week)s?|h|d|w)) *)+)$')
                  ignoreWork:
                    description: >-
                      True lets it sleep while its pods use CPU or talk to other programs. Only
                      callers and triggers then count.
                    nullable: true
                    type: boolean
                type: object
              template:
                description: |-
                  A pod template, as a Deployment has. Elasti then creates the Deployment and the Service, and keeps them as it
                  says. It needs the Helm value templates.enabled, and the right to create those two kinds.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              triggers:
                description: >-
                  What says that the workload is idle. Any busy trigger wakes it. With none, it
                  is woken but never put to sleep.
                items:
                  description: One source of evidence that the workload is idle or busy.
                  properties:
                    metadata:
                      description: |-
                        The trigger's settings. For prometheus: `query` (PromQL that gives one number), `threshold` (below it is idle),
                        `serverAddress`, `headers`, `uptimeFilter` (label matchers that find Prometheus' own `up`) and `uptimeCheck`.
                        For traffic: `threshold`, in bytes a second beyond what probes account for, which defaults to 100.
                        For connections: `maxIdle` (how long a silent session or a forgotten tab counts; 8h), `ignore` (a list of `port`,
                        `namespace` and `cidr`) and `ignoreHeartbeats` (true).
                        For metrics-api: `valueLocation` (a gauge's name, or a path in JSON), `port`, `path` (/metrics), `threshold` (1)
                        and `headers`.
                      x-kubernetes-preserve-unknown-fields: true
                    type:
                      description: |-
                        connections asks the node agent who has called the pods, and whether they are working; metrics-api asks each pod
                        itself; prometheus runs a query; traffic counts the bytes that the pods receive; dependents is idle when nothing
                        that needs the workload is in use, and its pods are not working.
                      enum:
                      - prometheus
                      - traffic
                      - dependents
                      - connections
                      - metrics-api
                      type: string
                  required:
                  - type
                  type: object
                type: array
              wake:
                description: How callers wait for a wake.
                nullable: true
                properties:
                  earlyRelease:
                    description: |-
                      Whether the resolver runs a starting pod's own probes, and releases callers as soon as they pass, before
                      Kubernetes marks the pod ready. Defaults to true.
                    nullable: true
                    type: boolean
                  hold:
                    description: |-
                      How long an HTTP or gRPC caller waits for a start, such as 5s. It then gets a 503 with Retry-After, and the start
                      goes on. Defaults to timeout.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: write a positive duration with its unit, as in 90s or 10m
                      rule: >-
                        self.matches('^ *([0-9]*[.]?[0-9]+
                        *(m|(?i:ms|s|(sec|second|min|minute|hr|hour|day|week)s?|h|d|w)) *)+$') && self.matches('[1-9]')
                  ignore:
                    description: Callers that never wake the workload.
                    nullable: true
                    properties:
                      bots:
                        description: >-
                          Whether well-known crawlers and link previews get a 503, and /robots.txt is
                          answered. Defaults to false.
                        nullable: true
                        type: boolean
                      monitors:
                        description: |-
                          Whether a GET or HEAD by a well-known uptime monitor or load balancer is answered with 200. Defaults to true with
                          a connections trigger that ignores heartbeats, and otherwise to false.
                        nullable: true
                        type: boolean
                      ports:
                        description: >-
                          The names or numbers of Service ports whose connections are refused while the
                          workload sleeps.
                        items:
                          description: >-
                            IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                            YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                            This allows you to have, for example, a JSON field that can accept a name or number.
                          x-kubernetes-int-or-string: true
                        maxItems: 100
                        type: array
                      scrapes:
                        description: >-
                          Whether a Prometheus scrape over plain HTTP is answered with no samples.
                          Defaults to true.
                        nullable: true
                        type: boolean
                    type: object
                  probe:
                    description: How the resolver judges a starting pod whose own probe is an exec.
                    enum:
                    - postgres
                    - redis
                    - tcp
                    - null
                    nullable: true
                    type: string
                  restoreReplicas:
                    description: |-
                      Whether a wake asks for the replicas that the workload had before it slept, and not just minTargetReplicas.
                      Defaults to false.
                    nullable: true
                    type: boolean
                  timeout:
                    description: |-
                      How long a start may take, such as 90s or 10m. A caller who has waited that long gets a 504. Defaults to the
                      resolver's `reqTimeout`.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: write a positive duration with its unit, as in 90s or 10m
                      rule: >-
                        self.matches('^ *([0-9]*[.]?[0-9]+
                        *(m|(?i:ms|s|(sec|second|min|minute|hr|hour|day|week)s?|h|d|w)) *)+$') && self.matches('[1-9]')
                  title:
                    description: The heading of that page, which anyone who can call the workload gets to see.
                    maxLength: 80
                    nullable: true
                    type: string
                  waitingPage:
                    description: |-
                      Whether a browser that has waited a second is shown a page that turns into the app once it is up. Defaults to
                      false.
                    nullable: true
                    type: boolean
                type: object
            required:
            - scaleTargetRef
            type: object
          status:
            description: >-
              The state of the workload. It is written when something changes, not for each
              poll.
            nullable: true
            properties:
              asleepSeconds:
                description: >-
                  The seconds spent asleep since managedSince, without a sleep that is still
                  going on.
                format: int64
                nullable: true
                type: integer
              callers:
                description: "With a connections trigger: the last 5 callers that counted, and 5 heartbeats that did not. A change is recorded within a minute."
                items:
                  description: A caller of the workload's pods.
                  properties:
                    kind:
                      description: |-
                        Request, InFlight (not fully answered), Session (an open connection), Stream (one that only pings) or
                        Heartbeat, which does not count.
                      enum:
                      - Request
                      - InFlight
                      - Session
                      - Stream
                      - Heartbeat
                      type: string
                    periodSeconds:
                      description: "For a heartbeat: its period."
                      format: int32
                      nullable: true
                      type: integer
                    port:
                      description: The name or number of the port that it called.
                      type: string
                    source:
                      description: >-
                        Its pod, or only its namespace if that is another, or else its address, or a
                        port-forward.
                      type: string
                    time:
                      description: "When it last sent or was sent data. For a heartbeat: when that began."
                      format: date-time
                      type: string
                  required:
                  - kind
                  - port
                  - source
                  - time
                  type: object
                type: array
              conditions:
                description: >-
                  Ready says whether anything needs fixing; Asleep, why the workload is in its
                  phase; Warning, what looks unwise.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              dozeSavings:
                description: >-
                  The requests that its pods have given back by dozing. Its seconds are those
                  spent dozing.
                nullable: true
                properties:
                  days:
                    description: The seconds asleep on each UTC day up to lastCounted, for 35 days at most.
                    items:
                      format: int32
                      type: integer
                    type: array
                  lastCounted:
                    description: When the last sleep ended.
                    format: date-time
                    nullable: true
                    type: string
                  resourceSeconds:
                    description: Each request, times the seconds for which it was not held.
                    properties:
                      gpus:
                        description: GPUs of any maker.
                        format: int64
                        type: integer
                      mebibytes:
                        description: Memory.
                        format: int64
                        type: integer
                      millicores:
                        description: CPU, in thousandths of a core.
                        format: int64
                        type: integer
                    required:
                    - gpus
                    - mebibytes
                    - millicores
                    type: object
                  seconds:
                    description: The seconds asleep.
                    format: int64
                    type: integer
                  since:
                    description: When the counting began.
                    format: date-time
                    type: string
                  sleep:
                    description: The sleep that is going on. The other fields leave it out.
                    nullable: true
                    properties:
                      requests:
                        description: What the pods of a wake would request together.
                        properties:
                          gpus:
                            description: GPUs of any maker.
                            format: int64
                            type: integer
                          mebibytes:
                            description: Memory.
                            format: int64
                            type: integer
                          millicores:
                            description: CPU, in thousandths of a core.
                            format: int64
                            type: integer
                        required:
                        - gpus
                        - mebibytes
                        - millicores
                        type: object
                      since:
                        description: When it began, or when the requests last changed.
                        format: date-time
                        type: string
                    required:
                    - requests
                    - since
                    type: object
                required:
                - resourceSeconds
                - seconds
                - since
                type: object
              dryRun:
                description: "In the mode DryRun: when it would have slept, and what that would have saved."
                nullable: true
                properties:
                  days:
                    description: The seconds asleep on each UTC day up to lastCounted, for 35 days at most.
                    items:
                      format: int32
                      type: integer
                    type: array
                  lastCounted:
                    description: When the last sleep ended.
                    format: date-time
                    nullable: true
                    type: string
                  resourceSeconds:
                    description: Each request, times the seconds for which it was not held.
                    properties:
                      gpus:
                        description: GPUs of any maker.
                        format: int64
                        type: integer
                      mebibytes:
                        description: Memory.
                        format: int64
                        type: integer
                      millicores:
                        description: CPU, in thousandths of a core.
                        format: int64
                        type: integer
                    required:
                    - gpus
                    - mebibytes
                    - millicores
                    type: object
                  seconds:
                    description: The seconds asleep.
                    format: int64
                    type: integer
                  since:
                    description: When the counting began.
                    format: date-time
                    type: string
                  sleep:
                    description: The sleep that is going on. The other fields leave it out.
                    nullable: true
                    properties:
                      requests:
                        description: What the pods of a wake would request together.
                        properties:
                          gpus:
                            description: GPUs of any maker.
                            format: int64
                            type: integer
                          mebibytes:
                            description: Memory.
                            format: int64
                            type: integer
                          millicores:
                            description: CPU, in thousandths of a core.
                            format: int64
                            type: integer
                        required:
                        - gpus
                        - mebibytes
                        - millicores
                        type: object
                      since:
                        description: When it began, or when the requests last changed.
                        format: date-time
                        type: string
                    required:
                    - requests
                    - since
                    type: object
                required:
                - resourceSeconds
                - seconds
                - since
                type: object
              dryRunDoze:
                description: "In the mode DryRun: when it would have dozed, and what that would have given back."
                nullable: true
                properties:
                  days:
                    description: The seconds asleep on each UTC day up to lastCounted, for 35 days at most.
                    items:
                      format: int32
                      type: integer
                    type: array
                  lastCounted:
                    description: When the last sleep ended.
                    format: date-time
                    nullable: true
                    type: string
                  resourceSeconds:
                    description: Each request, times the seconds for which it was not held.
                    properties:
                      gpus:
                        description: GPUs of any maker.
                        format: int64
                        type: integer
                      mebibytes:
                        description: Memory.
                        format: int64
                        type: integer
                      millicores:
                        description: CPU, in thousandths of a core.
                        format: int64
                        type: integer
                    required:
                    - gpus
                    - mebibytes
                    - millicores
                    type: object
                  seconds:
                    description: The seconds asleep.
                    format: int64
                    type: integer
                  since:
                    description: When the counting began.
                    format: date-time
                    type: string
                  sleep:
                    description: The sleep that is going on. The other fields leave it out.
                    nullable: true
                    properties:
                      requests:
                        description: What the pods of a wake would request together.
                        properties:
                          gpus:
                            description: GPUs of any maker.
                            format: int64
                            type: integer
                          mebibytes:
                            description: Memory.
                            format: int64
                            type: integer
                          millicores:
                            description: CPU, in thousandths of a core.
                            format: int64
                            type: integer
                        required:
                        - gpus
                        - mebibytes
                        - millicores
                        type: object
                      since:
                        description: When it began, or when the requests last changed.
                        format: date-time
                        type: string
                    required:
                    - requests
                    - since
                    type: object
                required:
                - resourceSeconds
                - seconds
                - since
                type: object
              failedStart:
                description: >-
                  Present from a start that gave no ready pod in time until one that does. Probe
                  rules do not answer meanwhile.
                nullable: true
                properties:
                  message:
                    description: The cause, if the pods showed one.
                    nullable: true
                    type: string
                type: object
              formerReplicas:
                description: "With wake.restoreReplicas: the replicas that the workload had before it slept."
                format: int32
                nullable: true
                type: integer
              hasTemplate:
                description: True from when it has a template until the objects of that have been let go.
                type: boolean
              ignoresHeartbeats:
                description: >-
                  True with a connections trigger that ignores heartbeats. Monitors and forgotten
                  tabs then wake nothing either.
                type: boolean
              inApplication:
                description: True if it is in a group, needs another ElastiService, or is needed by one.
                type: boolean
              lastReconciledTime:
                description: When this status was written.
                format: date-time
                nullable: true
                type: string
              lastScaledUpTime:
                description: When the operator last woke the workload.
                format: date-time
                nullable: true
                type: string
              lastWake:
                description: What ended its last sleep.
                nullable: true
                properties:
                  cause:
                    description: >-
                      The reason that the Asleep condition gave for it, such as Request, TriggerBusy
                      or Needed.
                    type: string
                  earlyWakes:
                    description: How many sleeps in a row this caller has ended within six minutes.
                    format: int32
                    nullable: true
                    type: integer
                  port:
                    description: The name or number of the Service port that was called.
                    nullable: true
                    type: string
                  request:
                    description: "For plain HTTP: the method, and the start of the path without its query."
                    nullable: true
                    type: string
                  seconds:
                    description: How long it took until the workload had a ready pod.
                    format: double
                    nullable: true
                    type: number
                  source:
                    description: The caller's pod, or only its namespace if that is another, or else its address.
                    nullable: true
                    type: string
                  time:
                    description: When it began.
                    format: date-time
                    type: string
                  userAgent:
                    description: "For plain HTTP: the start of the User-Agent header."
                    nullable: true
                    type: string
                required:
                - cause
                - time
                type: object
              latency:
                description: >-
                  The latency autoscaler's recent median. It is rewritten when it has changed by
                  a quarter and by 10 ms.
                nullable: true
                type: string
              managed:
                description: >-
                  The objects in the operator's care. When the spec names others, these are woken
                  and let go first.
                nullable: true
                properties:
                  otherServices:
                    description: The rest of its Services.
                    items:
                      type: string
                    type: array
                  scaleTargetRef:
                    description: The workload.
                    properties:
                      apiVersion:
                        description: Its API version, such as apps/v1 or argoproj.io/v1alpha1.
                        type: string
                      kind:
                        description: |-
                          Deployment, StatefulSet, Rollout, CronJob, a kind that has a sleep recipe, or any kind with a scale subresource
                          that the Helm value `elastiController.extraScaleTargets` names. The plurals deployments and rollouts also work.
                        type: string
                      name:
                        description: Its name.
                        type: string
                    required:
                    - apiVersion
                    - kind
                    - name
                    type: object
                  scaledObject:
                    description: The KEDA ScaledObject.
                    nullable: true
                    type: string
                  service:
                    description: The first Service, if the workload has any.
                    type: string
                required:
                - scaleTargetRef
                type: object
              managedSince:
                description: When the workload first had a phase.
                format: date-time
                nullable: true
                type: string
              mode:
                description: >-
                  serve while traffic goes straight to the pods; proxy while it goes to the
                  resolver.
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              phase:
                description: >-
                  Awake, Dozing (its pods have given back their requests), Settling (about to
                  sleep), Asleep or Waking. Absent while nothing is managed.
                enum:
                - Awake
                - Dozing
                - Settling
                - Asleep
                - Waking
                - null
                nullable: true
                type: string
              phaseSince:
                description: When the phase began.
                format: date-time
                nullable: true
                type: string
              pods:
                description: The names of the first 50 ready pods. A change is recorded within 15 seconds.
                items:
                  type: string
                type: array
              ports:
                description: The resolver port that stands in for each port of each Service.
                items:
                  description: A Service port and the resolver port for it.
                  properties:
                    name:
                      description: The Service port's name, if it has one.
                      type: string
                    port:
                      description: The Service port.
                      format: int32
                      type: integer
                    resolverPort:
                      description: The port on which every resolver listens for it.
                      format: int32
                      type: integer
                    service:
                      description: The Service or stand-in, unless that is managed.service.
                      nullable: true
                      type: string
                  required:
                  - port
                  - resolverPort
                  type: object
                type: array
              refusedCallers:
                description: "While it sleeps: the pods of its own or of its group that have called it. The resolvers refuse them."
                items:
                  format: ip
                  type: string
                type: array
              reserved:
                description: >-
                  What its pods request together now. A change of that alone is recorded within
                  15 seconds.
                nullable: true
                properties:
                  gpus:
                    description: GPUs of any maker.
                    format: int64
                    type: integer
                  mebibytes:
                    description: Memory.
                    format: int64
                    type: integer
                  millicores:
                    description: CPU, in thousandths of a core.
                    format: int64
                    type: integer
                required:
                - gpus
                - mebibytes
                - millicores
                type: object
              resolverConnections:
                description: >-
                  How many connections still run through the resolvers, although the workload is
                  up. A resolver's restart ends them.
                format: int32
                nullable: true
                type: integer
              savings:
                description: The requests that its sleep has saved.
                nullable: true
                properties:
                  days:
                    description: The seconds asleep on each UTC day up to lastCounted, for 35 days at most.
                    items:
                      format: int32
                      type: integer
                    type: array
                  lastCounted:
                    description: When the last sleep ended.
                    format: date-time
                    nullable: true
                    type: string
                  resourceSeconds:
                    description: Each request, times the seconds for which it was not held.
                    properties:
                      gpus:
                        description: GPUs of any maker.
                        format: int64
                        type: integer
                      mebibytes:
                        description: Memory.
                        format: int64
                        type: integer
                      millicores:
                        description: CPU, in thousandths of a core.
                        format: int64
                        type: integer
                    required:
                    - gpus
                    - mebibytes
                    - millicores
                    type: object
                  seconds:
                    description: The seconds asleep.
                    format: int64
                    type: integer
                  since:
                    description: When the counting began.
                    format: date-time
                    type: string
                  sleep:
                    description: The sleep that is going on. The other fields leave it out.
                    nullable: true
                    properties:
                      requests:
                        description: What the pods of a wake would request together.
                        properties:
                          gpus:
                            description: GPUs of any maker.
                            format: int64
                            type: integer
                          mebibytes:
                            description: Memory.
                            format: int64
                            type: integer
                          millicores:
                            description: CPU, in thousandths of a core.
                            format: int64
                            type: integer
                        required:
                        - gpus
                        - mebibytes
                        - millicores
                        type: object
                      since:
                        description: When it began, or when the requests last changed.
                        format: date-time
                        type: string
                    required:
                    - requests
                    - since
                    type: object
                required:
                - resourceSeconds
                - seconds
                - since
                type: object
              servedPorts:
                description: "In a group: how many ports of its Services had a ready pod before it slept. A wake waits for as many."
                format: uint16
                maximum: 65535.0
                minimum: 0.0
                nullable: true
                type: integer
              standIns:
                description: >-
                  The Services with cluster IPs that the operator has made, to take the callers
                  of headless ones.
                items:
                  description: >-
                    A Service that takes the callers of a headless one, or of one of its pods'
                    names.
                  properties:
                    name:
                      description: Its name.
                      type: string
                    service:
                      description: The headless Service.
                      type: string
                  required:
                  - name
                  - service
                  type: object
                type: array
              triggers:
                description: Each trigger's verdict, in the order of the spec.
                items:
                  description: One trigger's verdict.
                  properties:
                    message:
                      description: The reading or error that last changed the verdict.
                      type: string
                    reason:
                      description: The cause of the verdict, in one word.
                      type: string
                    since:
                      description: When the verdict last changed.
                      format: date-time
                      nullable: true
                      type: string
                    type:
                      description: The trigger's type.
                      enum:
                      - prometheus
                      - traffic
                      - dependents
                      - connections
                      - metrics-api
                      type: string
                    verdict:
                      description: Idle, Busy or Unknown.
                      type: string
                  required:
                  - message
                  - reason
                  - type
                  - verdict
                  type: object
                type: array
              wake:
                description: The wake in progress.
                nullable: true
                properties:
                  lastSeconds:
                    description: How long the wake before took.
                    format: int32
                    nullable: true
                    type: integer
                  outage:
                    description: >-
                      True if the workload lost its pods without having been asleep. Probe rules do
                      not answer for it then.
                    type: boolean
                  parts:
                    description: "For the waiting page: how much of its application is up."
                    nullable: true
                    properties:
                      total:
                        description: All of them.
                        format: int32
                        type: integer
                      up:
                        description: Those that have a ready pod.
                        format: int32
                        type: integer
                    required:
                    - total
                    - up
                    type: object
                  pods:
                    description: Starting pods whose readiness the resolver can judge for itself, at most 4.
                    items:
                      description: A pod that may take traffic once all its probes pass.
                      properties:
                        probes:
                          description: Its startup and readiness probes, in the order to run them.
                          items:
                            description: A startup or readiness probe, with its port name resolved.
                            properties:
                              headers:
                                description: "HTTP headers, each as `name: value`. A probe with a header that may be a credential is never listed."
                                items:
                                  type: string
                                type: array
                              notBefore:
                                description: When the probe's initial delay ends.
                                format: date-time
                                nullable: true
                                type: string
                              path:
                                description: The HTTP path, or the gRPC health service.
                                type: string
                              port:
                                description: The pod's port.
                                format: int32
                                type: integer
                              protocol:
                                description: How to probe.
                                enum:
                                - http
                                - https
                                - tcp
                                - grpc
                                - postgres
                                - redis
                                type: string
                              timeoutSeconds:
                                description: How long one try may take.
                                format: int32
                                type: integer
                            required:
                            - port
                            - protocol
                            - timeoutSeconds
                            type: object
                          type: array
                        uid:
                          description: The pod's UID.
                          type: string
                      required:
                      - uid
                      type: object
                    type: array
                type: object
              watchedPods:
                description: "With a connections or dependents trigger: the selectors of the pods that the node agents watch."
                items:
                  additionalProperties:
                    type: string
                  type: object
                type: array
            type: object
        required:
        - spec
        title: ElastiService
        type: object
    served: true
    storage: true
    subresources:
      status: {}
