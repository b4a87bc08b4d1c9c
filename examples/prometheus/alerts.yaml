# Prometheus rules for the daemon's metrics. They expect a scrape job called "nodeboot".
groups:
  - name: nodeboot
    rules:
      - alert: NodebootProbeFailing
        expr: nodeboot_probe{outcome="fail"} == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The {{ $labels.probe }} probe fails on {{ $labels.instance }}
          description: Run 'nodeboot status' there. It names the cause and the step that fixes it.
      - alert: NodebootProbeWarning
        expr: nodeboot_probe{outcome=~"warn|unknown"} == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.probe }} probe has not passed for an hour on {{ $labels.instance }}
          description: Run 'nodeboot status' there, and read its warnings.
      - alert: NodebootPassFailing
        expr: nodeboot_last_pass_error == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The daemon's reconciles end with {{ $labels.code }} on {{ $labels.instance }}
          description: "'journalctl -u nodeboot' has the error and its hint."
      # Nothing checks the kubelet's self-signed certificate.
      - alert: NodebootCertificateExpiring
        expr: nodeboot_certificate_expiry_timestamp_seconds{path!~".*/kubelet.crt"} - time() < 7 * 86400
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.path }} has less than a week left on {{ $labels.instance }}'
          description: It was due for renewal long ago. 'nodeboot certs renew --if-due' renews it, or says why not.
      - alert: NodebootCAExpiring
        expr: nodeboot_certificate_expiry_timestamp_seconds{path=~".*[/-]ca.crt"} - time() < 365 * 86400
        labels:
          severity: warning
        annotations:
          summary: The CA {{ $labels.path }} has less than a year left on {{ $labels.instance }}
          description: Plan its rotation, which nodeboot does not do.
      - alert: NodebootBackupOld
        expr: time() - nodeboot_last_backup_timestamp_seconds > 2 * 86400
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} has taken no backup for two days'
          description: "'journalctl -u nodeboot' says why."
      - alert: NodebootDaemonDown
        expr: up{job="nodeboot"} == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The daemon does not answer on {{ $labels.instance }}
          description: No certificate is renewed and no backup is taken there. See 'systemctl status nodeboot'.
