#!/bin/sh
# Process 1 of a guest, with the host's root as its own. Sets the guest up, then runs the jobs that the host
# names on the second serial port. `number` and `bed` come from the kernel's command line.
set -e
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
: "${number:?}" "${bed:?}"

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mkdir /dev/shm /dev/pts
mount -t tmpfs shm /dev/shm
mount -t devpts pts /dev/pts
ln -s /proc/self/fd /dev/fd
mount -t tmpfs run /run
mkdir /run/tmp
# Only the system's files are cached: whatever is rebuilt on the host must not go stale here.
mount -t 9p -o ro,trans=virtio,msize=512000,cache=loose usr /usr
mount -t 9p -o trans=virtio,msize=512000,cache=mmap bed "$bed"

printf '127.0.0.1 localhost\n10.0.0.1 guest1\n10.0.0.2 guest2 guest3\n' >/run/hosts
mount --bind /run/hosts /etc/hosts
# libibverbs would load each provider that is listed here into each rank.
mount -t tmpfs providers /etc/libibverbs.d
echo driver rxe >/etc/libibverbs.d/rxe.driver
echo "guest$number" >/proc/sys/kernel/hostname

# eth0 carries mpirun's own traffic, so that a job can still report that it has lost eth1.
ip -batch - <<EOF
link set lo up
address add 10.0.0.$number/24 dev eth0
link set eth0 up
address add 10.1.0.$number/24 dev eth1
link set eth1 mtu 4200 up
EOF
rdma link add rxe0 type rxe netdev eth1
prlimit --pid $$ --memlock=unlimited

busybox nc -ll -p 514 -e /bin/sh &

set +e
exec </dev/ttyS1
: >"$bed/guest$number.ready"
while read -r job; do
  (
    cd "$bed/$job" || exit
    sh script </dev/null >>stdout 2>>stderr
    echo $? >status
  ) &
done
