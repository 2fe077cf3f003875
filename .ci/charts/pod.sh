# shellcheck shell=bash disable=SC2154 # $work comes from charts.sh
# Does the kubelet's part for the gate in $work/pod.json: the image's files as its root, and the
# pod's own user, variables, volumes, arguments and probes.

container() { jq -r "(.spec.initContainers // []) + .spec.containers | .[] | select(.name == \"${container_name:-oncegate}\") | $1" "$work/pod.json"; }

# start_pod NAME
start_pod() {
  local arguments probe
  pod_user=$(container '.securityContext | "\(.runAsUser):\(.runAsGroup)"')
  echo "127.0.0.1 wordpress.cms.svc" >"$work/root/etc/hosts"
  load_variables
  mount_volumes
  mapfile -t arguments < <(container '.args[]')
  in_pod check "${arguments[@]:1}" >"$work/check.log" 2>&1 || fail "oncegate check refused the configuration of $1"
  exec_in_pod "${arguments[@]}" >"$work/gate.log" 2>&1 &
  pod_process=$!
  for probe in startupProbe readinessProbe livenessProbe; do
    await "the $probe of $1" fetch -f "$(container ".$probe.httpGet | \"http://127.0.0.1:\(.port)\(.path)\"")"
  done
}

stop_pod() {
  kill "$pod_process"
  wait "$pod_process" || fail "the gate did not exit cleanly on SIGTERM"
  findmnt -rn -o TARGET | grep "^$work/root/" | xargs umount
}

# run_job CRONJOB: has its pod admitted, and runs its containers in turn, beside the gate.
run_job() (
  local container_name arguments
  field "$1" '.spec.jobTemplate.spec.template | {apiVersion: "v1", kind: "Pod", metadata: (.metadata + {name: "backup-1"}), spec}' |
    kubectl create --dry-run=server -f - -o json >"$work/pod.json"
  for container_name in $(jq -r '.spec | .initContainers + .containers | .[].name' "$work/pod.json"); do
    load_variables
    mount_volumes
    mapfile -t arguments < <(container '.args[] | sub("\\$\\(POD_NAME\\)"; "backup-1")')
    in_pod "${arguments[@]}" >>"$work/job.log" 2>&1 || fail "the container $container_name of $1 failed"
    umount "$work/root/backup"
  done
)

in_pod() (exec_in_pod "$@")

exec_in_pod() {
  exec env -i "${pod_variables[@]}" "$(command -v chroot)" --userspec "$pod_user" "$work/root" /usr/local/bin/oncegate "$@"
}

load_variables() {
  local name secret key value
  # What Services called oncegate and oncegate-admin add, where a pod leaves service links on.
  pod_variables=(ONCEGATE_PORT=tcp://127.0.0.1:80 ONCEGATE_SERVICE_HOST=127.0.0.1 ONCEGATE_ADMIN_PORT=tcp://127.0.0.1:8442)
  while IFS='|' read -r name secret key value; do
    [ -z "$secret" ] || value=$(field "secret/$secret" ".data[\"$key\"] | @base64d")
    pod_variables+=("$name=$value")
  done < <(container '.env[] | [.name, (.valueFrom.secretKeyRef | .name, .key), .value] | join("|")')
}

# A claim's folder stays for the next pod. The rest of the root belongs to root, so the gate cannot write to it.
mount_volumes() {
  local name path volume folder
  while read -r name path; do
    volume=$(jq -r ".spec.volumes[] | select(.name == \"$name\")
      | if .configMap then \"configmap/\(.configMap.name)\" elif .emptyDir then \"empty/$name\"
        else \"pvc/\(.persistentVolumeClaim.claimName)\" end" "$work/pod.json")
    folder=$work/volumes/$volume
    mkdir -p "$folder" "$work/root$path"
    case $volume in
      configmap/*) field "$volume" '.data["oncegate.yaml"]' >"$folder/oncegate.yaml" ;;
      empty/*) chown "$pod_user" "$folder" ;;
      pvc/*) kubectl get "$volume" >/dev/null; chown "$pod_user" "$folder" ;;
    esac
    mount --bind "$folder" "$work/root$path"
  done < <(container '.volumeMounts[] | "\(.name) \(.mountPath)"')
}

# run_helm_test RELEASE PROXY_PORT METRICS_PORT: has the test's pod admitted, and runs its script in BusyBox.
run_helm_test() {
  local script
  script=$(helm get hooks "$1" | kubectl create --dry-run=server -f - -o json | jq -r '.spec.containers[0].command[2]')
  mkdir -p "$work/busybox"
  busybox --install -s "$work/busybox"
  env -i PATH="$work/busybox" PROXY="http://127.0.0.1:$2" METRICS="http://127.0.0.1:$3" sh -c "$script"
}
