# docker build -f deploy/Dockerfile -t trueup .
#
# BUILD_IMAGE must have the same Python as BASE_IMAGE. Name another to have pip use your own mirror.
ARG BASE_IMAGE=python:3.11-slim-bookworm
ARG BUILD_IMAGE=${BASE_IMAGE}

FROM ${BUILD_IMAGE} AS build
# Further extras, such as "msk celery".
ARG EXTRAS=""
WORKDIR /source
COPY pyproject.toml constraints.txt ./
# The dependencies come first, so that a change to the source does not install them again.
RUN python3 -m venv --without-pip /opt/trueup \
 && python3 -c 'import sys, tomllib; p = tomllib.load(open("pyproject.toml", "rb"))["project"]; print(*p["dependencies"], *(d for e in sys.argv[1:] for d in p["optional-dependencies"][e]), sep="\n")' notify $EXTRAS > needed.txt \
 && python3 -m pip --python /opt/trueup install --quiet --no-cache-dir --constraint constraints.txt --requirement needed.txt
# With "compiled" the build fails unless the core can be compiled. With "plain" it needs no compiler.
ARG TRUEUP_CORE=compiled
RUN [ "$TRUEUP_CORE" != compiled ] || command -v gcc \
 || (apt-get update -qq && apt-get install -y -qq --no-install-recommends gcc libc6-dev)
COPY README.md ./
COPY src src
RUN PIP_CONSTRAINT=/source/constraints.txt python3 -m pip --python /opt/trueup install --quiet --no-cache-dir --no-deps .

FROM ${BASE_IMAGE}
COPY --from=build /opt/trueup /opt/trueup
RUN echo 'trueup:x:10001:10001::/data:/usr/sbin/nologin' >> /etc/passwd \
 && echo 'trueup:x:10001:' >> /etc/group \
 && install -d -o 10001 -g 10001 /data
ENV PATH=/opt/trueup/bin:$PATH PYTHONUNBUFFERED=1 TRUEUP_DATA_DIR=/data TRUEUP_METRICS=0.0.0.0:9464
# A number, so that Kubernetes can see that it is not root.
USER 10001:10001
WORKDIR /data
EXPOSE 9464
ENTRYPOINT ["trueup"]
CMD ["run"]
