/* Decodes a trace with libipt, going on at the next PSB packet after an error.
 *
 *   libipt blocks TRACE SIDEBAND    prints the counts, by the block decoder
 *   libipt ips TRACE SIDEBAND       prints the address of every instruction
 */
#include <fcntl.h>
#include <intel-pt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void fail(const char *what) {
    fprintf(stderr, "libipt: cannot use %s\n", what);
    exit(2);
}

static void add_code(struct pt_image *image, const char *sideband) {
    /* Without a cache, the block decoder would map its sections anew all the time. */
    struct pt_image_section_cache *cache = pt_iscache_alloc(NULL);
    FILE *file = fopen(sideband, "r");
    char line[4200], path[4096];
    uint64_t address, offset, length;
    if (!file || !cache)
        fail(sideband);
    pt_iscache_set_limit(cache, UINT64_MAX);
    while (fgets(line, sizeof line, file))
        if (sscanf(line, "%*f %*u %*x %" SCNx64 " %" SCNu64 " %" SCNx64 " %4095[^\n]", &address, &offset,
                   &length, path) == 4 &&
            pt_image_add_cached(image, cache, pt_iscache_add_file(cache, path, offset, length, address), NULL) < 0)
            fail(path);
}

static void count_blocks(const struct pt_config *config, const char *sideband) {
    struct pt_block_decoder *decoder = pt_blk_alloc_decoder(config);
    uint64_t instructions = 0, errors = 0;
    add_code(pt_blk_get_image(decoder), sideband);
    for (int status; (status = pt_blk_sync_forward(decoder)) != -pte_eos;) {
        while (status >= 0) {
            struct pt_event event;
            struct pt_block block;
            if (status & pts_event_pending) {
                status = pt_blk_event(decoder, &event, sizeof event);
            } else {
                block.ninsn = 0;
                status = pt_blk_next(decoder, &block, sizeof block);
                instructions += block.ninsn;
            }
        }
        if (status == -pte_eos)
            break;
        errors++;
    }
    printf("%" PRIu64 " instructions, %" PRIu64 " errors\n", instructions, errors);
}

static void print_addresses(const struct pt_config *config, const char *sideband) {
    struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(config);
    add_code(pt_insn_get_image(decoder), sideband);
    for (int status; (status = pt_insn_sync_forward(decoder)) != -pte_eos;) {
        while (status >= 0) {
            struct pt_event event;
            struct pt_insn instruction = {.iclass = ptic_error};
            if (status & pts_event_pending)
                status = pt_insn_event(decoder, &event, sizeof event);
            else
                status = pt_insn_next(decoder, &instruction, sizeof instruction);
            if (instruction.iclass != ptic_error)
                printf("%016" PRIx64 "\n", instruction.ip);
        }
        if (status == -pte_eos)
            break;
        fprintf(stderr, "libipt: %s\n", pt_errstr(pt_errcode(status)));
    }
}

int main(int count, char **words) {
    if (count != 4)
        fail("these arguments");
    int trace = open(words[2], O_RDONLY);
    off_t size = lseek(trace, 0, SEEK_END);
    struct pt_config config = {.size = sizeof config, .begin = mmap(NULL, size, PROT_READ, MAP_PRIVATE, trace, 0)};
    if (config.begin == MAP_FAILED)
        fail(words[2]);
    config.end = config.begin + size;
    (strcmp(words[1], "ips") ? count_blocks : print_addresses)(&config, words[3]);
    return 0;
}
