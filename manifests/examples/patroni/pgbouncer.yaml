# Clients reach the primary at pgbouncer:6432, with their PostgreSQL logins.
# It pools by transaction, so a session's state, such as SET, LISTEN and advisory locks, does not last.
apiVersion: v1
kind: Service
metadata:
  name: pgbouncer
spec:
  selector: {app: pgbouncer}
  ports:
    - {name: client, port: 6432, targetPort: client}
---
# dbops calls each pod by its IP. Under a mesh's strict mTLS, that works only on a port that a headless Service declares.
apiVersion: v1
kind: Service
metadata:
  name: pgbouncer-pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: pgbouncer}
  ports:
    - {name: tcp-admin, port: 6432}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: pgbouncer
data:
  pgbouncer.ini: |
    [databases]
    * = host=127.0.0.1 port=5433
    ; Never paused: dbops asks through it whether the route leads to the new primary yet.
    dbops_probe = host=127.0.0.1 port=5433 dbname=postgres pool_size=1

    [pgbouncer]
    listen_addr = *
    listen_port = 6432
    unix_socket_dir = /run/pgbouncer
    max_client_conn = 1000
    ; Users and their passwords are PostgreSQL's own. For a user with a SCRAM password, md5 means SCRAM.
    auth_type = md5
    auth_file = /run/pgbouncer/users.txt
    auth_user = postgres
    admin_users = dbops
    ; In session mode a pause would have to wait for every client to leave.
    pool_mode = transaction
    ignore_startup_parameters = extra_float_digits
    ; The probe's first try often comes too early, and by default the next is 15 seconds later.
    server_login_retry = 0.1
    log_connections = 0
    log_disconnections = 0
    server_tls_sslmode = prefer
  haproxy.cfg: |
    global
      maxconn 1000
      nbthread 1
      hard-stop-after 5s

    resolvers kubernetes
      parse-resolv-conf
      timeout resolve 1s
      hold valid 1s

    listen primary
      mode tcp
      bind 127.0.0.1:5433
      # The Service may drop a connection attempt while the primary changes. Give up soon, since clients are waiting.
      timeout connect 200ms
      timeout check 1s
      # PgBouncer ends idle connections itself, and a query may run for long.
      timeout client 24d
      timeout server 24d
      option srvtcpka
      # PgBouncer tries again sooner than HAProxy would.
      retries 0
      option httpchk OPTIONS /primary
      # Unless exactly one member passes, the Service decides. A failed check closes no connection.
      use-server service if { nbsrv(primary) gt 1 }
      default-server check port 8008 inter 250ms rise 1 fall 1 resolvers kubernetes resolve-prefer ipv4 init-addr none
      # Each server is named after its pod. One with no pod stays in maintenance until a scale-out.
      server postgres-0 "postgres-0.postgres-pods.${NAMESPACE}.svc.cluster.local:5432"
      server postgres-1 "postgres-1.postgres-pods.${NAMESPACE}.svc.cluster.local:5432"
      server postgres-2 "postgres-2.postgres-pods.${NAMESPACE}.svc.cluster.local:5432"
      server postgres-3 "postgres-3.postgres-pods.${NAMESPACE}.svc.cluster.local:5432"
      server postgres-4 "postgres-4.postgres-pods.${NAMESPACE}.svc.cluster.local:5432"
      server postgres-5 "postgres-5.postgres-pods.${NAMESPACE}.svc.cluster.local:5432"
      server postgres-6 "postgres-6.postgres-pods.${NAMESPACE}.svc.cluster.local:5432"
      server service "postgres.${NAMESPACE}.svc.cluster.local:5432" backup no-check
  start.sh: |
    entry() { printf '"%s" "%s"\n' "$1" "$(printf %s "$2" | sed 's/"/""/g')"; }
    umask 077
    { entry "$LOOKUP_USER" "$LOOKUP_PASSWORD"; entry "$ADMIN_USER" "$ADMIN_PASSWORD"; } | uniq >/run/pgbouncer/users.txt
    exec pgbouncer /etc/pgbouncer/pgbouncer.ini
  watchdog.sh: |
    # PgBouncer never ends a pause by itself. This ends one, whoever began it, after PAUSE_LIMIT seconds with no sign of
    # life from dbops. While dbops holds requests, it sends a command every 2 seconds on a connection named dbops-hold.
    console() { psql --host=/run/pgbouncer --port=6432 --username=pgbouncer --csv --tuples-only --command="$1"; }
    trap exit INT TERM
    since= seen=
    while :; do
      sleep 2 & wait
      # The last two columns are "paused" and "disabled".
      paused=$(console 'SHOW DATABASES' | sed -n 's/,.*,1,[01]$//p')
      [ -n "$paused" ] || { since=; continue; }
      # The times at which that connection was opened and last used.
      signs=$(console 'SHOW CLIENTS' | grep dbops-hold | grep -o ' [0-9][0-9]:[0-9][0-9]:[0-9][0-9]')
      [ "$signs" = "$seen" ] || since=
      seen=$signs
      [ $(($(date +%s) - ${since:=$(date +%s)})) -ge "$PAUSE_LIMIT" ] || continue
      for database in $paused; do console "RESUME \"$database\""; done
      since=
    done
  stop.sh: |
    # Once the Service has dropped this pod, each connection is closed between two transactions, so that its pool opens another.
    console() { psql --host=/run/pgbouncer --port=6432 --username=pgbouncer --csv --tuples-only --command="$1"; }
    sleep 2
    console "SET client_idle_timeout = '0.01'"
    while console 'SHOW CLIENTS' | cut -d, -f3 | grep -qvx -e pgbouncer -e dbops_probe; do sleep 1; done
    touch /run/pgbouncer/idle
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pgbouncer
spec:
  replicas: 2
  selector:
    matchLabels: {app: pgbouncer}
  template:
    metadata:
      labels: {app: pgbouncer}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app: pgbouncer}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: pgbouncer
          image: ghcr.io/cloudnative-pg/pgbouncer:1.24.1
          command: [sh, /etc/pgbouncer/start.sh]
          env:
            - {name: ADMIN_USER, value: dbops}
            - {name: ADMIN_PASSWORD, valueFrom: {secretKeyRef: {name: postgres-control, key: dbops}}}
            - {name: LOOKUP_USER, value: postgres}
            - {name: LOOKUP_PASSWORD, valueFrom: {secretKeyRef: {name: postgres, key: superuser}}}
          ports:
            - {name: client, containerPort: 6432}
          readinessProbe:
            tcpSocket: {port: client}
            periodSeconds: 2
          # A node drain takes proxies too. This one serves until its clients have moved to another.
          lifecycle:
            preStop:
              exec: {command: [sh, -c, until test -e /run/pgbouncer/idle; do sleep 1; done]}
          resources:
            requests: {cpu: 20m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/pgbouncer}
            - {name: run, mountPath: /run/pgbouncer}
        - name: watchdog
          image: ghcr.io/zalando/spilo-17:4.0-p3
          imagePullPolicy: IfNotPresent
          command: [sh, /etc/pgbouncer/watchdog.sh]
          env:
            # Below your clients' time-outs. A hand-over may take longer, as long as the agent is alive.
            - {name: PAUSE_LIMIT, value: "8"}
          # Moves the clients to another pod.
          lifecycle:
            preStop:
              exec: {command: [sh, -c, sh /etc/pgbouncer/stop.sh]}
          resources:
            requests: {cpu: 5m, memory: 16Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/pgbouncer}
            - {name: run, mountPath: /run/pgbouncer}
        - name: router
          image: haproxy:3.0-alpine
          imagePullPolicy: IfNotPresent
          command: [haproxy, -W, -db, -f, /etc/pgbouncer/haproxy.cfg]
          env:
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          # PgBouncer needs it until then.
          lifecycle:
            preStop:
              exec: {command: [sh, -c, until test -e /run/pgbouncer/idle; do sleep 1; done]}
          resources:
            requests: {cpu: 5m, memory: 16Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/pgbouncer}
            - {name: run, mountPath: /run/pgbouncer}
      volumes:
        - {name: config, configMap: {name: pgbouncer}}
        - {name: run, emptyDir: {medium: Memory}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pgbouncer
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: pgbouncer}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pgbouncer
spec:
  podSelector:
    matchLabels: {app: pgbouncer}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: 6432}
