# Targets: cpu and gpu for the pipeline's steps, and serving. All Python packages are pinned by
# constraints.txt. BASE needs apt and Python 3.11.
ARG BASE=docker.io/library/python:3.11.13-slim-bookworm

FROM ${BASE} AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libexpat1 \
    && rm -rf /var/lib/apt/lists \
    && useradd --uid 10001 --create-home urbanlens \
    && install --directory --owner urbanlens /var/cache/urbanlens \
    && python3 -m venv /opt/urbanlens
ENV PATH=/opt/urbanlens/bin:$PATH \
    HOME=/home/urbanlens \
    NUMBA_CACHE_DIR=/var/cache/urbanlens \
    PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1

FROM base AS requirements
COPY pyproject.toml /
RUN python -c "import tomllib; print(*tomllib.load(open('/pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" > /requirements.txt

FROM base AS wheel
COPY . /source
RUN pip wheel --no-deps --wheel-dir /wheel /source

# PyPI's torch brings CUDA with it. torch.compile also needs a C compiler.
FROM base AS gpu-libraries
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists
COPY --from=requirements /requirements.txt /opt/
COPY constraints.txt /opt/
RUN pip install --constraint /opt/constraints.txt --requirement /opt/requirements.txt

FROM base AS cpu-libraries
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY --from=requirements /requirements.txt /opt/
COPY constraints.txt /opt/
RUN pip install --constraint /opt/constraints.txt ${TORCH_INDEX:+--index-url $TORCH_INDEX} --no-deps torch torchvision \
    && pip install --constraint /opt/constraints.txt --requirement /opt/requirements.txt

FROM gpu-libraries AS gpu
COPY --from=wheel /wheel /opt/wheel
RUN pip install --no-deps /opt/wheel/*.whl
USER 10001:10001

FROM cpu-libraries AS cpu
COPY --from=wheel /wheel /opt/wheel
RUN pip install --no-deps /opt/wheel/*.whl
USER 10001:10001
RUN python -m urbanlens.demo.warm

FROM cpu AS serving
ENV URBANLENS_WORKSPACE=/data/workspace
EXPOSE 3000
CMD ["python", "-m", "urbanlens.serving"]
