//! Converting and checking packs, as the commands do.

use std::fs;

use unspool::internal::{Storage, check_pack, convert_pack, is_pack};
use unspool::{ErrorKind, Pack, PackOptions, Tensor};

#[test]
fn a_converted_pack_has_the_same_elements_and_damage_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = ["a.safetensors", "b.npz"].map(|name| folder.path().join(name));
    let mut pack = Pack::default();
    pack.tensors.push(Tensor::of_bytes("x", "uint16", vec![2, 2], b"elements").unwrap());
    PackOptions::new().save(&first, &pack).unwrap();

    let storage = Storage::default();
    let convert = || convert_pack((&first, None), (&second, None), false, &storage, &|| true).map(drop);
    convert().unwrap();
    assert!(is_pack(&second, &storage));
    assert_eq!(convert().unwrap_err().kind(), ErrorKind::Io);
    let mut elements = [0; 8];
    check_pack(&second, &Storage::default()).unwrap().tensors[0].read_into(&mut elements, &|| true).unwrap();
    assert_eq!(&elements, b"elements");

    let mut bytes = fs::read(&second).unwrap();
    let at = bytes.windows(8).position(|window| window == b"elements").unwrap();
    bytes[at] ^= 1;
    fs::write(&second, bytes).unwrap();
    assert_eq!(check_pack(&second, &Storage::default()).err().unwrap().kind(), ErrorKind::Corrupt);
}

#[test]
fn an_interrupted_save_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    for overwrite in [false, true] {
        assert!(
            Pack::default()
                .save(&folder.path().join("a.safetensors"), None, overwrite, &Storage::default(), &|| false)
                .is_err()
        );
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}

#[test]
fn a_tensor_is_read_only_as_its_own_type_and_names_are_unique() {
    let folder = tempfile::tempdir().unwrap();
    let (path, options) = (folder.path().join("a.npz"), PackOptions::new());
    assert!(Tensor::from_slice("x", &[2, 2], &[1i16, 2, 3]).is_err());
    let mut pack = Pack::default();
    pack.tensors.push(Tensor::from_slice("x", &[3], &[1i16, -2, 3]).unwrap());
    options.save(&path, &pack).unwrap();

    pack.tensors.push(pack.tensors[0].clone());
    assert_eq!(options.clone().overwrite(true).save(&path, &pack).unwrap_err().field(), Some("x"));

    let stored = options.open(&path).unwrap();
    assert_eq!(stored.tensor("x").unwrap().to_vec::<i16>().unwrap(), [1, -2, 3]);
    assert_eq!(stored.tensor("x").unwrap().to_vec::<u16>().unwrap_err().kind(), ErrorKind::Schema);
}
