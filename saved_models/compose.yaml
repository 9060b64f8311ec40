# `docker compose up` in this folder serves every model in it: gRPC on 8500, REST on 8501.
services:
  serving:
    image: tensorflow/serving:${SERVING_VERSION:-latest}
    # TF Serving has no authentication, so it listens on this machine alone.
    ports:
      - "127.0.0.1:8500:8500"
      - "127.0.0.1:8501:8501"
    volumes:
      - .:/models:ro
    # Batching fails requests whose sizes differ, so set BATCHING=true only for models with one input size.
    # TF Serving will not start if it is given the batching file while batching is off.
    entrypoint:
      - /bin/sh
      - -c
      - |
        if [ "${BATCHING:-false}" = true ]; then
          set -- "$$@" --enable_batching=true --batching_parameters_file=/models/batching.config
        fi
        exec tensorflow_model_server "$$@"
      - serving
    command:
      - --port=8500
      - --rest_api_port=8501
      - --model_config_file=/models/models.config
      - --model_config_file_poll_wait_seconds=60
      - --rest_api_timeout_in_ms=300000
