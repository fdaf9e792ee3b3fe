# shellcheck shell=bash disable=SC2154 # .ci/engines sets lab
# SeaweedFS as an S3 server, with one empty bucket. Tests get MILLRACE_S3_ENDPOINT,
# MILLRACE_S3_BUCKET, and the AWS SDK's variables for the region and the keys.

install_s3() { need_conda s3 seaweedfs; }

start_s3() {
	local dir=$lab/s3
	mkdir -p "$dir/data"
	unset "${!AWS_@}"
	export MILLRACE_S3_ENDPOINT=http://127.0.0.1:8333 MILLRACE_S3_BUCKET=millrace \
		AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=testsecret AWS_REGION=us-east-1 \
		AWS_EC2_METADATA_DISABLED=true AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null
	cat >"$dir/s3.json" <<-END
		{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
		  "credentials": [{"accessKey": "$AWS_ACCESS_KEY_ID", "secretKey": "$AWS_SECRET_ACCESS_KEY"}]}]}
	END
	# Its parts talk through sockets with fixed names in /tmp, where two servers
	# would answer for each other. So it sees its own folder there.
	# shellcheck disable=SC2016 # the inner shell expands them
	serve weed unshare --mount sh -c 'mount --bind "$0" /tmp && cd /tmp && exec "$@"' "$dir" \
		weed server -dir=/tmp/data -ip=127.0.0.1 -ip.bind=127.0.0.1 \
		-master.telemetry=false -master.peers=none -master.volumeSizeLimitMB=64 \
		-volume.max=100 -volume.preStopSeconds=0 \
		-s3 -s3.port=8333 -s3.port.iceberg=0 -s3.config=/tmp/s3.json
}

# s3 METHOD PATH [CURL OPTION...]
s3() {
	curl --silent --fail --noproxy '*' --max-time 20 --aws-sigv4 "aws:amz:$AWS_REGION:s3" \
		--user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" --header x-amz-content-sha256:UNSIGNED-PAYLOAD \
		--request "$1" "$MILLRACE_S3_ENDPOINT/$2" "${@:3}"
}

await_s3() {
	await weed s3 PUT "$MILLRACE_S3_BUCKET"
	await weed s3 PUT "$MILLRACE_S3_BUCKET/ready" --data-binary x
	await weed s3 GET "$MILLRACE_S3_BUCKET/ready"
	await weed s3 DELETE "$MILLRACE_S3_BUCKET/ready"
}
