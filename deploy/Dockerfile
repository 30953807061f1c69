FROM python:3.11.13-slim

COPY pyproject.toml README.md LICENSE /src/
COPY services /src/services
COPY shared /src/shared
RUN pip install --no-cache-dir /src && rm -r /src && useradd --create-home --uid 10001 readroom

USER 10001
WORKDIR /home/readroom
ENV NUMBA_CACHE_DIR=/home/readroom/.cache/numba
CMD ["readroom", "serve"]
