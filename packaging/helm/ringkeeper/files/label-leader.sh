#!/bin/sh
# Keeps this pod's label ringkeeper/leader true exactly while its node leads.
set -u
trap 'exit 0' TERM

account=/run/secrets/kubernetes.io/serviceaccount
case $KUBERNETES_SERVICE_HOST in
*:*) host="[$KUBERNETES_SERVICE_HOST]" ;;
*) host=$KUBERNETES_SERVICE_HOST ;;
esac
pod="https://$host:$KUBERNETES_SERVICE_PORT/api/v1/namespaces/$POD_NAMESPACE/pods/$POD_NAME"

label() {
    # The kubelet renews the token, so it is read each time.
    printf 'Authorization: Bearer %s\n' "$(cat "$account/token")" |
        curl --fail --silent --show-error --max-time 5 --output /dev/null \
            --cacert "$account/ca.crt" --header @- --request PATCH \
            --header 'Content-Type: application/merge-patch+json' \
            --data "{\"metadata\":{\"labels\":{\"ringkeeper/leader\":\"$1\"}}}" "$pod"
}

labelled=unknown
while true; do
    leads=false
    curl --fail --silent --max-time 2 --noproxy '*' --output /dev/null "$LEADER_PROBE" && leads=true
    if [ "$leads" != "$labelled" ]; then
        # A call that fails may still have taken effect.
        labelled=unknown
        label "$leads" && labelled=$leads
    fi
    sleep 1
done
