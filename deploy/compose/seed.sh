#!/bin/sh
# Creates the bucket "shop", with 1,000 made-up orders for each day of January 2025. They are the same each time.
set -eu

s3() {
  path=$1
  shift
  curl --fail --silent --show-error --output /dev/null --retry 5 \
    --aws-sigv4 "aws:amz:$AWS_REGION:s3" --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
    --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "$@" "$AWS_ENDPOINT_URL/$path"
}

orders() {
  awk -v day="$1" 'BEGIN {
    split("north south east west", regions)
    print "order_id,region,status,quantity,price"
    for (n = 1; n <= 1000; n++)
      printf "%d,%s,%s,%d,%d.%02d\n", day * 10000 + n, regions[n % 4 + 1], (n % 25 ? "paid" : "cancelled"),
        n % 5 + 1, (n * day) % 90 + 5, (n * 37) % 100
  }'
}

s3 shop --head 2>/dev/null || s3 shop --request PUT
for day in $(seq -w 31); do
  orders "$day" | s3 "shop/raw/orders_2025-01-$day.csv" --request PUT --header 'Content-Type: text/csv' --data-binary @-
done
