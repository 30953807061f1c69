FROM python:3.11.13-slim

# The PDF report prints patients' names in any script.
RUN apt-get update \
    && apt-get install -y --no-install-recommends fonts-noto-core fonts-noto-cjk \
    && rm -r /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE /src/
COPY readroom /src/readroom
COPY services /src/services
COPY shared /src/shared
RUN pip install --no-cache-dir /src && rm -r /src && useradd --create-home --uid 10001 readroom

USER 10001
WORKDIR /home/readroom
# A new volume takes its owner from the folder that it covers.
RUN mkdir -m 700 readroom-data
ENV NUMBA_CACHE_DIR=/home/readroom/.cache/numba
CMD ["readroom", "serve"]
