# Build from the repository's root: docker build -f docker/Dockerfile --target server .
FROM python:3.11-slim AS empty
ENV PIP_NO_CACHE_DIR=1
RUN python -m venv /opt/clicksight
WORKDIR /source

FROM empty AS everything
# PyTorch's CPU build is a tenth the size of the default one.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN /opt/clicksight/bin/pip install --index-url "$TORCH_INDEX" torch torchvision
COPY . .
RUN /opt/clicksight/bin/pip install .

# A server only reads what the rebuild image has prepared.
FROM empty AS serving
# Any of formats, japanese, keywords, qdrant and s3, with commas between.
ARG EXTRAS=
COPY . .
RUN /opt/clicksight/bin/pip install --no-compile "./docker/server${EXTRAS:+[$EXTRAS]}"

FROM python:3.11-slim AS runtime
RUN useradd --uid 10001 --create-home clicksight && install -d -o clicksight /data
ENV PATH=/opt/clicksight/bin:$PATH CLICKSIGHT_INDEX=/data/index CLICKSIGHT_CACHE=/data/cache HF_HOME=/data/downloads
USER 10001
WORKDIR /data
VOLUME /data
ENTRYPOINT ["clicksight"]

FROM runtime AS rebuild
COPY --from=everything /opt/clicksight /opt/clicksight
CMD ["--help"]

FROM runtime AS server
COPY --from=serving /opt/clicksight /opt/clicksight
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
CMD ["serve", "--host", "0.0.0.0"]
