# The agent, baked into an image, for `kubectl dbops install --image IMAGE --baked`.
# After `npm ci`, or in the installed package: docker build -f manifests/Dockerfile -t IMAGE dist/agent
FROM node:22-alpine
COPY *.mjs /app/
USER 65534:65534
ENTRYPOINT ["node", "--no-opt", "--v8-pool-size=1", "--single-threaded-gc", "--heap-growing-percent=20", "--max-semi-space-size=8", "/app/main.mjs"]
