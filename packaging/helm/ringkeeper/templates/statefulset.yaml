{{- $name := include "ringkeeper.name" . }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "ringkeeper.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.replicas }}
  serviceName: {{ $name }}-headless
  # A cluster forms only once all voters are up. Updates still go one pod at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector:
    matchLabels: {{- include "ringkeeper.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "ringkeeper.labels" . | nindent 8 }}
      annotations:
        # New settings restart the pods. A new number of replicas does not.
        checksum/settings: {{ include "ringkeeper.settings" . | sha256sum | quote }}
        kubectl.kubernetes.io/default-container: ringkeeper
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      topologySpreadConstraints:
        {{- range $key, $rule := dict "topology.kubernetes.io/zone" .Values.spread.zones "kubernetes.io/hostname" .Values.spread.hosts }}
        - topologyKey: {{ $key }}
          maxSkew: 1
          whenUnsatisfiable: {{ $rule }}
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels: {{- include "ringkeeper.selector" $ | nindent 14 }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          {{- with .Values.seccompProfile }}
          type: Localhost
          localhostProfile: {{ quote . }}
          {{- else }}
          type: RuntimeDefault
          {{- end }}
      containers:
        - name: ringkeeper
          {{- include "ringkeeper.container" . | nindent 10 }}
          command: [ringkeeper, serve, --config, "/etc/ringkeeper/$(POD_NAME).toml"]
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - name: RINGKEEPER_ZONE
              valueFrom: { fieldRef: { fieldPath: "metadata.labels['topology.kubernetes.io/zone']" } }
            - name: RINGKEEPER_LOG_FORMAT
              value: {{ quote .Values.logFormat }}
            # For `ringkeeper cluster` under `kubectl exec`.
            - name: RINGKEEPER_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ include "ringkeeper.secretName" . }}, key: admin-token }
          ports:
            - { name: client, containerPort: 2181 }
            - { name: peer, containerPort: 2888 }
            - { name: metrics, containerPort: 7000 }
            - { name: admin, containerPort: 8080 }
          # A node without a quorum is alive: restarting it would cure nothing.
          livenessProbe:
            httpGet: { port: metrics, path: /health/live }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { port: metrics, path: /health/ready }
            periodSeconds: 2
            timeoutSeconds: 2
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - { name: config, mountPath: /etc/ringkeeper }
            - { name: secrets, mountPath: /run/secrets/ringkeeper }
            - { name: data, mountPath: /var/lib/ringkeeper/data }
            - { name: log, mountPath: /var/lib/ringkeeper/log }
        {{- if .Values.leaderService.enabled }}
        - name: label-leader
          {{- include "ringkeeper.container" . | nindent 10 }}
          command: [sh, /etc/ringkeeper/label-leader.sh]
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - name: POD_NAMESPACE
              valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
            - name: LEADER_PROBE
              value: http://localhost:7000/health/leader
          resources: {{ toJson .Values.leaderService.resources }}
          volumeMounts:
            - { name: config, mountPath: /etc/ringkeeper }
            - { name: account, mountPath: /run/secrets/kubernetes.io/serviceaccount }
        {{- end }}
      volumes:
        - name: config
          configMap: { name: {{ $name }} }
        - name: secrets
          secret: { secretName: {{ include "ringkeeper.secretName" . }}, defaultMode: 288 } # 0440
        {{- if .Values.leaderService.enabled }}
        - name: account
          projected:
            sources:
              - serviceAccountToken: { path: token }
              - configMap: { name: kube-root-ca.crt }
        {{- end }}
  volumeClaimTemplates:
    {{- range $volume := list "data" "log" }}
    {{- $settings := get $.Values.volumes $volume }}
    - metadata:
        name: {{ $volume }}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $settings.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ $settings.size }} }
    {{- end }}
