# yaml-language-server: $schema=../dist/json-schemas/gateway.json
# Limits a model server on this machine: praxis-gateway start examples/praxis.yml
listeners:
  - name: front
    address: 127.0.0.1:8080
    filter_chains: [limits, routing]

filter_chains:
  - name: limits
    filters:
      - filter: rate_limit
        mode: per_ip
        rate: 20
        burst: 40
        conditions:
          - unless: { path: /health }
      - filter: token_rate_limit
        conditions:
          - when: { path_prefix: /v1/ }
        key: ip
        rules:
          - name: hourly
            algorithm: sliding_window
            window: 1h
            capacity: 200000

  - name: routing
    filters:
      - filter: router
        routes:
          - { path_prefix: /v1/, cluster: local }
          - { path: /health, cluster: local }
      - filter: load_balancer
        clusters:
          - name: local
            endpoints: ['127.0.0.1:11434']
