// A saved step as a source of weights, and the check of the weights that it omits.
#include "io/saved/step.h"

#include "base/integer.h"
#include "base/memory.h"
#include "io/saved/checksum.h"

enum { CHECKED_ELEMENTS = 64 * STC_CHECKSUM_BLOCK };

static stc_status check_fit(const stc_saved *saved, const stc_parameter_info *info) {
    const stc_saved_parameter *found = stc_saved_lookup(saved, info->name, 0);
    STC_REQUIRE(found, "%s has no parameter '%s', so it is a step of another model",
                saved->path.text, info->name);
    STC_REQUIRE(stc_type_equal(found->type, info->type),
                "%s has '%s' as %s, but the model needs %s, so it is a step of another model",
                saved->path.text, info->name, stc_type_describe(found->type).text,
                stc_type_describe(info->type).text);
    return STC_OK;
}

stc_status stc_saved_read_weights(const stc_saved *saved, const stc_parameter_info *info,
                                  const stc_shard *ranges, int count, void *out_data) {
    STC_TRY(check_fit(saved, info));
    return stc_saved_read_ranges(saved, stc_saved_lookup(saved, info->name, 0), STC_WEIGHTS, ranges,
                                 count, out_data);
}

static stc_status read_weights(void *saved, const stc_parameter_info *info, int64_t first,
                               int64_t count, void *out_data) {
    return stc_saved_read_weights(saved, info, &(stc_shard){first, count}, 1, out_data);
}

const stc_saved *stc_saved_of_source(const stc_weight_source *source) {
    return source->read == read_weights ? source->context : NULL;
}

stc_status stc_saved_bind(const stc_saved *saved, const stc_model *model,
                          stc_weight_source *out_source) {
    for (stc_parameter each = {1}; stc_model_parameter(model, each); each.id++)
        if (!stc_model_parameter(model, each)->options.transient)
            STC_TRY(check_fit(saved, stc_model_parameter(model, each)));
    *out_source = (stc_weight_source){.read = read_weights, .context = (void *)saved};
    return STC_OK;
}

stc_storage_format stc_saved_storage(const stc_saved *saved, const char *name) {
    const stc_saved_parameter *found = stc_saved_lookup(saved, name, 0);
    return found ? found->storage : STC_STORAGE_DECLARED;
}

// ---- Omitted weights ----

bool stc_saved_omits(const stc_saved *saved, const char *name) {
    const stc_saved_parameter *found = stc_saved_lookup(saved, name, 0);
    return found && found->omitted;
}

stc_status stc_saved_compare_omitted(const stc_saved *saved, const stc_saved_parameter *parameter,
                                     uint64_t checksum, const char *origin) {
    STC_REQUIRE(checksum == parameter->checksum,
                "the base weights have changed: %s was trained on another '%s' than %s gives, and "
                "holds only its checksum; give the weights that its run began with",
                saved->path.text, parameter->name, origin);
    return STC_OK;
}

static stc_status check_omitted(const stc_saved *saved, const stc_parameter_info *info,
                                stc_weight_source base, void *piece) {
    STC_TRY(check_fit(saved, info));
    STC_REQUIRE(base.read, "%s holds only a checksum of '%s', and there is no source to check",
                saved->path.text, info->name);
    int64_t elements = stc_type_elements(info->type);
    uint64_t checksum = 0;
    for (int64_t first = 0; first < elements; first += CHECKED_ELEMENTS) {
        int64_t count = stc_min(CHECKED_ELEMENTS, elements - first);
        STC_TRY(base.read(base.context, info, first, count, piece));
        checksum += stc_checksum_weights(info->type.dtype, first, count, piece);
    }
    return stc_saved_compare_omitted(saved, stc_saved_lookup(saved, info->name, 0), checksum,
                                     "the weight source");
}

stc_status stc_saved_check_omitted(const stc_saved *saved, const stc_model *model,
                                   stc_weight_source base) {
    void *piece = stc_allocate(CHECKED_ELEMENTS, sizeof(double));
    stc_status status = piece ? STC_OK : stc_out_of_memory();
    for (stc_parameter each = {1}; !status && stc_model_parameter(model, each); each.id++)
        if (stc_saved_omits(saved, stc_model_parameter(model, each)->name))
            status = check_omitted(saved, stc_model_parameter(model, each), base, piece);
    stc_free(piece);
    return status;
}
