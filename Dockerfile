# Targets: server (the default), trainer and client.

FROM python:3.12-slim AS trainer
COPY . /src
RUN pip install --no-cache-dir -c /src/constraints.txt "/src[mongo,ray]"
WORKDIR /work
ENTRYPOINT ["tfrl"]
CMD ["demo", "--pretrained"]

FROM python:3.12-slim AS client
COPY LICENSE constraints.txt /src/
COPY tfrl /src/tfrl
COPY serving/pyproject.toml /src/serving/
RUN pip install --no-cache-dir -c /src/constraints.txt /src/serving
USER 65534:65534
ENTRYPOINT ["tfrl"]
CMD ["play", "--server", "server:8500"]

# Google publishes this image for amd64 only.
FROM --platform=linux/amd64 tensorflow/serving:2.21.0 AS server
COPY models /models
COPY serving/batching.config serving/monitoring.config /config/
EXPOSE 8500 8501
# The binary itself: the image's own script does not pass signals on. Run it with --init.
# A failed version is never tried again, so half a minute of retries lets a copy finish. The default
# of five minutes would hold up the next version for as long.
# With its default of four gRPC threads a core, eight callers at once are already refused.
ENTRYPOINT ["tensorflow_model_server", "--port=8500", "--rest_api_port=8501", "--grpc_max_threads=128", "--model_config_file=/models/models.config", "--model_config_file_poll_wait_seconds=5", "--allow_version_labels_for_unavailable_models=true", "--monitoring_config_file=/config/monitoring.config", "--enable_grpc_healthcheck_service=true", "--enable_profiler=false", "--max_num_load_retries=10", "--load_retry_interval_micros=3000000"]
