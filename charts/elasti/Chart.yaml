apiVersion: v2
name: elasti
description: Scales idle workloads to zero, and wakes them on the next connection
type: application
version: 0.4.0
appVersion: 0.4.0
