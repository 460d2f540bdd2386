// Runs a command in a cgroup namespace, with its own cgroup mounted as the top of the tree.
// Usage: contained cgroup|cgroup2 OPTIONS FOLDER COMMAND...
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <unistd.h>

int main(int count, char **words) {
    if (count < 5) return 2;
    if (!unshare(CLONE_NEWCGROUP | CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) &&
        !mount("none", words[3], words[1], 0, words[2])) {
        execvp(words[4], words + 4);
    }
    perror("contained");
    return 3;
}
