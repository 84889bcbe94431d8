apiVersion: v2
name: sketchwatch
description: Hot keys, distinct counts and other sketches of Kafka topics, as Prometheus gauges
keywords: [kafka, prometheus]
kubeVersion: ">=1.25.0-0"
# `make dashboards` copies both versions from pyproject.toml.
version: 0.4.4
appVersion: 0.4.4
