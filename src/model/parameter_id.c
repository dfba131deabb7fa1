// Telling one model's parameters from another's. An id is a number, plus its model's tag in the
// bits above. A caller may count on ids from 1 on, so of the models that exist one has no tag, and
// its ids look like bare numbers.
#include "model/model.h"

#include <pthread.h>
#include <string.h>

enum { TAG_UNIT = STC_MAX_PARAMETERS + 1, TAGS = INT32_MAX / TAG_UNIT };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static stc_model *models;
static int created;

int stc_parameter_number(stc_parameter parameter) {
    return parameter.id % TAG_UNIT;
}

static const stc_model *model_with_tag(int32_t tag) {
    const stc_model *model = models;
    while (model && model->tag != tag)
        model = model->next;
    return model;
}

void stc_model_register(stc_model *model) {
    pthread_mutex_lock(&lock);
    model->serial = created = created % INT32_MAX + 1;
    model->tag = model_with_tag(0) ? (model->serial % TAGS + 1) * TAG_UNIT : 0;
    model->next = models;
    models = model;
    pthread_mutex_unlock(&lock);
}

void stc_model_unregister(stc_model *model) {
    pthread_mutex_lock(&lock);
    stc_model **link = &models;
    while (*link != model)
        link = &(*link)->next;
    *link = model->next;
    pthread_mutex_unlock(&lock);
}

bool stc_model_push_parameter(stc_model *model, stc_parameter_info info) {
    pthread_mutex_lock(&lock);
    bool pushed = STC_PUSH(&model->heap, &model->parameters, info);
    pthread_mutex_unlock(&lock);
    return pushed;
}

const stc_parameter_info *stc_model_parameter(const stc_model *model, stc_parameter parameter) {
    int number = stc_parameter_number(parameter);
    bool own = parameter.id == number || parameter.id == number + model->tag;
    return own && number >= 1 && number <= model->parameters.count
               ? &model->parameters.items[number - 1]
               : NULL;
}

static stc_status check(const stc_model *model, stc_parameter parameter, bool takes_numbers) {
    int32_t tag = parameter.id - stc_parameter_number(parameter);
    const stc_parameter_info *own = stc_model_parameter(model, parameter);
    const stc_model *other = tag == model->tag ? NULL : model_with_tag(tag);
    const stc_parameter_info *others = other ? stc_model_parameter(other, parameter) : NULL;
    if (own && takes_numbers && (!others || strcmp(own->name, others->name) == 0))
        return STC_OK;
    STC_REQUIRE(
        !others,
        "parameter '%s' belongs to another model: to model %d of this process, and this is "
        "model %d. Take this one's from stc_model_add_parameter or stc_model_find_parameter",
        others->name, other->serial, model->serial);
    STC_REQUIRE(tag == model->tag || (!tag && !own),
                "parameter %d belongs to another model than model %d of this process. Take this "
                "one's from stc_model_add_parameter or stc_model_find_parameter",
                stc_parameter_number(parameter), model->serial);
    return stc_fail(STC_INVALID, "the model has no parameter %d", stc_parameter_number(parameter));
}

static stc_status resolve(const stc_model *model, stc_parameter *parameter, bool takes_numbers) {
    int number = stc_parameter_number(*parameter);
    stc_status status = STC_OK;
    if (parameter->id != number + model->tag || !stc_model_parameter(model, *parameter)) {
        pthread_mutex_lock(&lock);
        status = check(model, *parameter, takes_numbers);
        pthread_mutex_unlock(&lock);
    }
    parameter->id = number;
    return status;
}

stc_status stc_model_resolve(const stc_model *model, stc_parameter *parameter) {
    return resolve(model, parameter, true);
}

stc_status stc_model_resolve_in_layer(const stc_model *model, stc_parameter *parameter) {
    return resolve(model, parameter, false);
}
