# yaml-language-server: $schema=../dist/json-schemas/gateway.json
# `npm start` serves this file. To run it yourself, set the variables that it names.
_format_version: '3.0'

services:
  - name: models
    url: ${UPSTREAM_URL} # such as https://api.openai.com
    read_timeout: 600000 # a model may think for minutes before its first byte
    routes:
      - name: llm
        paths: [/v1]
        strip_path: false
    plugins:
      - name: key-auth
      - name: rate_limit
        config: { mode: per_ip, rate: 100, burst: 200 }
      - name: token_rate_limit
        config:
          name: models
          key: authenticated_subject
          rules:
            - name: trial
              match: { attributes: { plan: trial } }
              algorithm: sliding_window
              window: 1m
              capacity: 150
            - name: teams
              algorithm: sliding_window
              window: 1m
              capacity: 12000
      # Clients hold their own keys. Only the gateway holds the provider's.
      - name: request-transformer
        config:
          remove: { headers: [authorization] }
          add: { headers: ['authorization:Bearer ${UPSTREAM_API_KEY}'] }

consumers:
  - username: newcomer
    tags: ['plan:trial']
    keyauth_credentials: [{ key: '${NEWCOMER_KEY}' }]
  - username: search-team
    keyauth_credentials: [{ key: '${SEARCH_TEAM_KEY}' }]
  - username: support-team
    keyauth_credentials: [{ key: '${SUPPORT_TEAM_KEY}' }]
