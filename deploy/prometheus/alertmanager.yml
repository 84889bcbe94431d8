route:
  receiver: tickets
  group_by: [alertname, stream]
  group_wait: 30s
  group_interval: 5m
  routes:
    # Alerts that began together in one topic have the same `incident`, and make one notification.
    - matchers: [incident != "", severity = critical]
      receiver: pager
      group_by: [job, stream, incident]
    # A ticket waits for the rest of its incident, which may include a page.
    - matchers: [incident != ""]
      group_by: [job, stream, incident]
      group_wait: 150s
    - matchers: [severity = critical]
      receiver: pager

# As shipped, alerts show only on Alertmanager's page. Give each receiver an integration:
#   webhook_configs:
#     - url: https://pager.example.com/hook
receivers:
  - name: pager
  - name: tickets

inhibit_rules:
  - source_matchers: [incident != "", severity = critical]
    target_matchers: [severity = warning]
    equal: [job, stream, incident]
